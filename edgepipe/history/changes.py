"""What differs between the inputs of two runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from edgepipe.engine.task import Json
from edgepipe.history.runs import Run

_SECTIONS = {
    "inputs": "input",
    "manifest": "setting",
    "tools": "tool",
    "pins": "pinned",
    "devices": "device",
    "runners": "runner",
    "compilers": "compilers",
    "edgepipe": "edgepipe",
}
_PASSING = (".free_mb", ".source")  # the first is never the same twice, and the settings show the second


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    before: str | None
    after: str | None

    @property
    def what(self) -> str:
        return f"{self.kind} {self.name}".strip()


def find_changes(before: Run, after: Run) -> list[Change]:
    """The likeliest causes come first."""
    found = []
    for section, kind in _SECTIONS.items():
        old, new = getattr(before.provenance, section), getattr(after.provenance, section)
        for path, one, other in _differences(old, new, ""):
            if section == "manifest" or not path.endswith(_PASSING):
                # A run with --only, or with a device away, has just not used the rest.
                is_unused = section != "manifest" and None in (one, other) and not isinstance(one or other, list)
                if not is_unused:
                    found.append(Change(kind, path[1:].removesuffix(".sha256"), _text(one), _text(other)))
    return found


def _differences(old: Json, new: Json, path: str) -> Iterator[tuple[str, Json, Json]]:
    if old == new:
        return
    if isinstance(old or {}, dict) and isinstance(new or {}, dict):
        for key in (old or {}) | (new or {}):
            yield from _differences((old or {}).get(key), (new or {}).get(key), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        gone, come = [each for each in old if each not in new], [each for each in new if each not in old]
        yield (path, gone, come) if gone or come else (path, old, new)
    else:
        yield path, old, new


def _text(value: Json) -> str | None:
    if isinstance(value, list):
        return ", ".join(str(_text(each)) for each in value) or None
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_text(each)}" for key, each in value.items())
    is_digest = isinstance(value, str) and len(value) in (40, 64) and not value.strip("0123456789abcdef")
    return value[:12] if is_digest else None if value is None else str(value)
