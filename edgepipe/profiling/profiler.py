"""What a runtime that can time its layers defines as PROFILER, in a `profile.py` of its folder."""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from edgepipe.engine.task import Json
from edgepipe.runtimes.registry import package_of


class Call(NamedTuple):
    """One run of one layer."""

    name: str
    type: str
    where: str
    milliseconds: float


def as_recorded(recorded: Json) -> list[list[Call]]:
    """For an adapter that times the layers itself."""
    return [[Call(*call) for call in run] for run in recorded]


@dataclass(frozen=True)
class Profiler:
    backends: tuple[str, ...]  # those whose layers it can time
    why_no_others: str
    # From what the adapter's `profile` gave: the calls of each inference, in order. No call's time holds another's.
    read: Callable[[Json], list[list[Call]]] = as_recorded
    note: str | None = None  # what a reader must know of these times
    why_nothing: str = "it recorded no layer of this model"


def find_profiler(runtime: str) -> Profiler | None:
    name = f"{package_of(runtime)}.profile"
    return importlib.import_module(name).PROFILER if importlib.util.find_spec(name) else None
