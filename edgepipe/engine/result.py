"""What a task returns, and what became of it."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Self

from edgepipe.engine.task import Json, Task
from edgepipe.engine.tree import Blob, Tree, blobs_of, digest_of
from edgepipe.errors import EdgepipeError


@dataclass(frozen=True, slots=True)
class Made:
    """What the function of a build or a timing returns: paths in its folder, and a small JSON value."""

    outputs: dict[str, Path] = field(default_factory=dict)
    value: Json = None


@dataclass(frozen=True, slots=True)
class Result:
    """A task's files by digest. The function of a probe returns this itself."""

    outputs: dict[str, Tree] = field(default_factory=dict)
    value: Json = None
    then: tuple[Task, ...] = ()  # further tasks; the result of the last one takes the place of this one

    def blobs(self) -> list[Blob]:
        return blobs_of(self.outputs)

    def seal(self, key: str) -> Json:
        """The stored form. Values hold accuracy figures, so they carry a checksum just as files do."""
        body = {"outputs": {name: tree.to_json() for name, tree in self.outputs.items()}, "value": self.value}
        return {"body": body, "seal": digest_of([key, body])}

    @classmethod
    def unseal(cls, data: Json, key: str) -> Self | None:
        if not isinstance(data, dict) or data.get("seal") != digest_of([key, data.get("body")]):
            return None
        body = data["body"]
        return cls({name: Tree.from_json(tree) for name, tree in body["outputs"].items()}, body["value"])


class State(StrEnum):
    RAN = "ran"
    CACHED = "cached"
    FAILED = "failed"
    SKIPPED = "skipped"  # something that it needs failed
    WILL_RUN = "will_run"  # in a plan
    DEPENDS = "depends"  # in a plan: its key is not known until another task has run


@dataclass(frozen=True, slots=True)
class Outcome:
    task: Task
    state: State
    result: Result = field(default_factory=Result)
    error: EdgepipeError | None = None  # for a skipped task, that of the task that failed
    causes: tuple[str, ...] = ()  # ids: the task that failed, or those that a planned task waits for
    reasons: tuple[str, ...] = ()  # why a planned task will run
    log: str = ""  # kept for failures
    seconds: float = 0.0

    @property
    def succeeded(self) -> bool:
        return self.state in (State.RAN, State.CACHED)
