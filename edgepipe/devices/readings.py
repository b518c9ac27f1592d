"""Calls the functions of readings.sh, and parses what they print."""

import collections
import functools
import re
from collections.abc import Callable
from importlib import resources

Ask = Callable[[str], str]
"""Runs a shell script on a device, and returns what it printed."""


@functools.cache
def _functions() -> str:
    return resources.files(__package__).joinpath("readings.sh").read_text()


class Readings:
    def __init__(self, ask: Ask, calls: str) -> None:
        self._lines: dict[str, list[str]] = collections.defaultdict(list)
        for line in ask(f"{_functions()}\n{{ {calls}; }} 2>/dev/null; true").replace("\0", "").splitlines():
            name, _, value = line.partition("=")
            self._lines[name].append(value.strip())

    def text(self, name: str) -> str:
        return "\n".join(self._lines.get(name, ()))

    def find(self, name: str, pattern: str) -> list[str]:
        """The pattern's group, for each line that it matches."""
        return re.findall(pattern, self.text(name), re.MULTILINE)

    def first(self, name: str, pattern: str) -> str | None:
        return next(iter(self.find(name, pattern)), None)

    def numbers(self, path: str) -> dict[int, int]:
        """For a path with a * where a number goes: by that number, the number in each such file."""
        pattern = re.compile(re.escape(path).replace(r"\*", r"(\d+)"))
        return {
            int(match[1]): int(lines[0])
            for name, lines in self._lines.items()
            if (match := pattern.fullmatch(name)) and re.fullmatch(r"-?\d+", lines[0])
        }
