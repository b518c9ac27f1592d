"""A task whose inputs are known, and the seam to whatever runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from edgepipe.engine.result import Outcome
from edgepipe.engine.task import Json, Seat, Task
from edgepipe.engine.tree import Blob, Tree, blobs_of
from edgepipe.errors import UnavailableError


class LostError(UnavailableError):
    """A job's seat is gone for the rest of the run."""


@dataclass(frozen=True, slots=True)
class Job:
    task: Task
    inputs: dict[str, Tree]
    values: dict[str, Json]
    fingerprint: dict[str, Json]
    key: str
    seat: Seat | None = None

    def blobs(self) -> list[Blob]:
        return blobs_of(self.inputs)

    @property
    def lane(self) -> str | None:
        """Jobs of one lane run in turn, and use nothing of this machine. None is this machine."""
        return self.seat.id if self.seat and not self.seat.on_host else None

    @property
    def device(self) -> str | None:
        """A vault token for the address of its device."""
        return (self.seat and self.seat.address) or self.task.needs.device

    @property
    def memory_mb(self) -> float:
        needs = self.task.needs
        return needs.memory_mb + sum(self.inputs[name].size * copies for name, copies in needs.copies.items()) / 1e6


class Executor(Protocol):
    def submit(self, job: Job, finished: Callable[[Job, Outcome], None]) -> None:
        """Queue a job. `finished` is called once, from any thread."""

    def release(self, job: Job) -> None:
        """Take back what a finished job held."""

    def dispatch(self) -> None:
        """Start the queued jobs that there is room for."""
