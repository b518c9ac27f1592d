"""Holds a run to its lock file, or brings the file up to date."""

from collections.abc import Iterator
from pathlib import Path

from edgepipe import __version__
from edgepipe.engine.keys import tool_version
from edgepipe.engine.observer import Observer, Relay
from edgepipe.engine.result import Outcome
from edgepipe.engine.task import Json, Task
from edgepipe.errors import InputError, some_of
from edgepipe.lock import INPUTS, PACKAGES, SDKS, TOOLS
from edgepipe.lock.entries import entries_of
from edgepipe.lock.file import Entries, read_lock, write_lock

_MOST_SHOWN = 30


class Keeper(Relay):
    """It stands before the real observer. When strict, it stops the run before work starts on what has moved."""

    def __init__(self, path: Path, strict: bool, observer: Observer) -> None:
        super().__init__(observer)
        self._path, self._strict = path, strict
        stored = read_lock(path)
        if strict and stored is None:
            raise InputError(f"--locked needs {path}; run once without --locked to write it, and commit it")
        self.stored: Entries = stored or {}
        self._seen: Entries = {}
        self._moved: dict[tuple[str, str], str] = {}
        self._unfinished = 0
        self._see((TOOLS, "edgepipe"), __version__)
        for section, tool in self.stored if strict else ():
            if section == TOOLS and tool != "edgepipe":
                self._see((TOOLS, tool), tool_version(tool))

    def added(self, task: Task) -> None:
        self._unfinished += 1
        super().added(task)

    def started(self, task: Task) -> None:
        self._refuse()
        super().started(task)

    def finished(self, outcome: Outcome) -> None:
        super().finished(outcome)
        self.read(outcome)
        self._unfinished -= 1
        if not self._unfinished:
            self._refuse()

    def read(self, outcome: Outcome) -> None:
        for entry in entries_of(outcome):
            scope = outcome.task.scope if entry.section in (INPUTS, SDKS) else ""
            self._see((entry.section, scope + entry.name), entry.value)

    def moved(self, scope: str) -> list[str]:
        """The inputs that differ from the lock file."""
        names = [name for section, name in self._moved if section == INPUTS and (section, name) in self.stored]
        return [name.removeprefix(scope) for name in names if name.startswith(scope)]

    def settle(self, whole: bool, writes: bool) -> list[str]:
        """After a run. Only a `whole` one shows what is no longer used. Returns notes."""
        # Other platforms' packages and SDKs stay for the colleagues who use them.
        unused = {key for key in self.stored if whole and key not in self._seen and key[0] not in (PACKAGES, SDKS)}
        if self._strict:
            self._moved |= {key: "is no longer used" for key in unused if key[0] == INPUTS}
            self._refuse()
            return []
        entries = {key: value for key, value in self.stored.items() if key not in unused} | self._seen
        if not writes or entries == self.stored:
            return []
        try:
            write_lock(self._path, entries)
        except OSError as error:
            return [f"{self._path} could not be written: {error.strerror}"]
        changed = [name for section, name in sorted(self._moved) if (section, name) in self.stored]
        return [f"{self._path} was updated, for {some_of(changed, 4)}"] if changed else []

    def _see(self, key: tuple[str, str], value: Json) -> None:
        self._seen[key] = value
        if key not in self.stored:
            self._moved[key] = "is not in it"
        elif self.stored[key] != value:
            self._moved[key] = f"was {_short(self.stored[key])}, and is now {_short(value)}"

    def _refuse(self) -> None:
        if self._strict and self._moved:
            raise InputError("\n".join(self._refusal()))

    def _refusal(self) -> Iterator[str]:
        yield f"--locked, and this run differs from {self._path}:"
        moved = sorted(self._moved.items())
        yield from (f"  {section}: {name} {how}" for (section, name), how in moved[:_MOST_SHOWN])
        if len(moved) > _MOST_SHOWN:
            yield f"  and {len(moved) - _MOST_SHOWN} more"
        yield "Restore or install what it names, or run without --locked to update it."


def _short(value: Json) -> str:
    return str(value[:12] if isinstance(value, str) and len(value) in (40, 64) else value)
