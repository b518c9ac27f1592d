"""Progress on stderr: a line for each finished task and, in a terminal, what is running now."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from edgepipe.cli.output import printable
from edgepipe.engine.observer import Observer
from edgepipe.engine.result import Outcome, State
from edgepipe.engine.task import Kind, Task

if TYPE_CHECKING:
    from rich.live import Live

_REDRAW_SECONDS = 0.1


class Lines(Observer):
    def __init__(self) -> None:
        self._notes: dict[str, str] = {}

    def progress(self, task: Task, note: str) -> None:
        # A log that stops without a word looks like a hang.
        if note.startswith(("waiting", "attempt")) and self._notes.get(task.id) != note:
            self._print(f"{task.title}: {note}")
        self._notes[task.id] = note

    def finished(self, outcome: Outcome) -> None:
        if outcome.task.kind is not Kind.PROBE and outcome.state in (State.RAN, State.FAILED):
            result = "failed" if outcome.error else f"{outcome.seconds:.1f} s"
            self._print(f"{result:>8}  {outcome.task.title}")

    def close(self) -> None: ...

    def _print(self, line: str) -> None:
        click.echo(printable(line), err=True)


class Log(Lines):
    def _print(self, line: str) -> None:
        super()._print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}")


class Terminal(Lines):
    """Draws from the scheduler's thread alone, and holds still while a model is timed."""

    def __init__(self) -> None:
        super().__init__()
        self._live: Live | None = None
        self._running: dict[str, tuple[Task, float]] = {}
        self._unfinished: dict[str, bool] = {}
        self._lines: list[str] = []
        self._drawn_at = 0.0
        self._drawn_timing: object = None

    def added(self, task: Task) -> None:
        if task.kind is not Kind.PROBE:
            self._unfinished[task.id] = True

    def started(self, task: Task) -> None:
        self._running[task.id] = (task, time.monotonic())

    def progress(self, task: Task, note: str) -> None:
        self._notes[task.id] = note

    def finished(self, outcome: Outcome) -> None:
        super().finished(outcome)
        self._running.pop(outcome.task.id, None)
        if outcome.task.id in self._unfinished:
            self._unfinished[outcome.task.id] = False

    def tick(self) -> None:
        timing = [
            (each, self._notes.get(each, "")) for each, (task, _) in self._running.items() if task.kind is Kind.TIMING
        ]
        if (timing != self._drawn_timing) if timing else (time.monotonic() - self._drawn_at >= _REDRAW_SECONDS):
            self._drawn_at, self._drawn_timing = time.monotonic(), timing
            self._draw()

    def close(self) -> None:
        if self._live:
            self._live.stop()
        for line in self._lines:
            super()._print(line)

    def _print(self, line: str) -> None:
        self._lines.append(printable(line))

    def _draw(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if self._live is None:
            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        lines = []
        for task, started in self._running.values():
            clock = "timing" if task.kind is Kind.TIMING else f"{time.monotonic() - started:.1f} s"
            lines.append(printable(f"{clock:>8}  {task.title}  {self._notes.get(task.id, '')}"))
        total = len(self._unfinished)
        lines.append(f"{total - sum(self._unfinished.values())} of {total} tasks done")
        self._live.update(Text("\n".join(lines), "cyan", no_wrap=True, overflow="ellipsis"), refresh=not self._lines)
        if self._lines:
            self._live.console.print(Text("\n".join(self._lines)))
            self._lines.clear()


@contextlib.contextmanager
def showing_progress(plain: bool = False) -> Iterator[Observer]:
    with contextlib.closing(Log() if plain else Terminal() if sys.stderr.isatty() else Lines()) as observer:
        yield observer
