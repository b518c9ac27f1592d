"""How the engine reports progress."""

from edgepipe.engine.result import Outcome
from edgepipe.engine.task import Task


class Observer:
    """Ignores everything. `progress` comes from any thread; the rest come from the scheduler's."""

    def added(self, task: Task) -> None: ...

    def started(self, task: Task) -> None: ...

    def progress(self, task: Task, note: str) -> None: ...

    def finished(self, outcome: Outcome) -> None: ...

    def tick(self) -> None:
        """A moment to redraw."""


class Relay(Observer):
    """Passes everything on to another."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def added(self, task: Task) -> None:
        self._observer.added(task)

    def started(self, task: Task) -> None:
        self._observer.started(task)

    def progress(self, task: Task, note: str) -> None:
        self._observer.progress(task, note)

    def finished(self, outcome: Outcome) -> None:
        self._observer.finished(outcome)

    def tick(self) -> None:
        self._observer.tick()
