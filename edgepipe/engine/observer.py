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
