"""A task is JSON data: it holds no closure, host path or credential."""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

Json = Any

OUT = "out"
"""The name of a task's only output."""


class Kind(StrEnum):
    PROBE = "probe"  # looks at the world or at other results; runs every time, in `plan` too
    BUILD = "build"  # makes something that can be cached
    TIMING = "timing"  # never cached, and never run beside other work


class Process(StrEnum):
    COORDINATOR = "coordinator"  # light work, and waiting for children; imports no numpy
    SHARED = "shared"  # a worker that is kept for later tasks
    FRESH = "fresh"  # a worker of its own, for code that may leave state behind


@dataclass(frozen=True, slots=True)
class Output:
    """A file tree that another task makes."""

    task: str
    name: str = OUT


@dataclass(frozen=True, slots=True)
class Value:
    """Another task's JSON value, or one field of it."""

    task: str
    field: str | None = None


@dataclass(frozen=True, slots=True)
class Seat:
    """A device that is reached over a link, and does one task at a time."""

    id: str
    on_host: bool  # the link leads back to this machine
    address: str | None = None  # of one of a pool's devices, in place of the task's own


@dataclass(frozen=True, slots=True)
class Needs:
    process: Process = Process.COORDINATOR
    cores: int = 1  # cut down to what the run has; 0 for a task that only waits
    memory_mb: int = 0
    copies: dict[str, float] = field(default_factory=dict)  # more memory: how many times each input is held
    tools: tuple[str, ...] = ()  # their versions are part of the key
    device: str | None = None  # a vault token for its address


@dataclass(frozen=True, slots=True)
class Task:
    id: str  # stable between runs, so that `plan` can say what changed
    function: str  # "module:name", called with a Context
    kind: Kind = Kind.BUILD
    params: dict[str, Json] = field(default_factory=dict)
    hints: dict[str, Json] = field(default_factory=dict)  # params that cannot change the result, so not in the key
    inputs: dict[str, Output] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)
    after: tuple[str, ...] = ()  # must have succeeded; not in the key
    occupies: Value | None = None  # a Seat, as JSON; not in the key
    needs: Needs = field(default_factory=Needs)
    cache: bool = True
    shared: bool = True  # false where its key does not fix its result, so that other machines must make their own
    keyed_on_code: bool = True  # false for downloads, which outlive an upgrade of edgepipe
    in_plans: bool = True  # false for a probe that `plan` can do without
    turn: int = 0  # lower turns start first
    in_order: bool = False  # starts once those of this sort that were added before it have ended, well or not
    scope: str = ""  # starts its id, and those that it refers to, where several graphs run as one

    @property
    def cacheable(self) -> bool:
        return self.cache and self.kind is Kind.BUILD

    @property
    def title(self) -> str:
        return title_of(self.id)

    def dependencies(self) -> list[str]:
        named = [ref.task for ref in self.inputs.values()] + [ref.task for ref in self.values.values()]
        named += [self.occupies.task] if self.occupies else []
        return list(dict.fromkeys([*named, *self.after]))

    def within(self, scope: str) -> "Task":
        if not scope:
            return self
        return replace(
            self,
            id=scope + self.id,
            scope=scope,
            inputs={name: Output(scope + ref.task, ref.name) for name, ref in self.inputs.items()},
            values={name: Value(scope + ref.task, ref.field) for name, ref in self.values.items()},
            after=tuple(scope + other for other in self.after),
            occupies=self.occupies and Value(scope + self.occupies.task, self.occupies.field),
        )


def distinct_id(title: str, digest: str) -> str:
    """An id for a task whose title other tasks may share."""
    return f"{title} #{digest[-12:]}"


def title_of(task_id: str) -> str:
    return re.sub(r" #[0-9a-f]{12}$", "", task_id)
