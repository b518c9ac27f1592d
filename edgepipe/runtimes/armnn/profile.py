"""Reads the list of events that Arm NN's profiler prints."""

import re
from collections.abc import Iterator

from edgepipe.engine.task import Json
from edgepipe.profiling.profiler import Call, Profiler

# Its name, duration, start, stop and backend. The heading says milliseconds, but they are microseconds.
_EVENT = re.compile(r"^ *(.+?) +([\d.]+) +([\d.]+) +([\d.]+) +(\w+)$", re.MULTILINE)
# Later releases put the layer's name in front.
_WORKLOAD = re.compile(r"(?:(.*)_)?(?:Neon|Ref|Cl)?([A-Za-z0-9]+?)(?:Workload)?_Execute")
_NOT_LAYERS = ("PrepareInputs", "PrepareOutputs", "Execute", "Working Memory Allocation")


def _read(printed: Json) -> list[list[Call]]:
    events = printed.partition("Event Stats")[0]  # what follows repeats them
    return [list(_calls(run)) for run in re.split(r"^ *EnqueueWorkload .*$", events, flags=re.MULTILINE)[1:]]


def _calls(run: str) -> Iterator[Call]:
    busy_until, steps = 0.0, 0
    for label, microseconds, start, stop, backend in _EVENT.findall(run):
        if label in _NOT_LAYERS or float(start) < busy_until:  # or it is a part of the last one
            continue
        busy_until, steps = float(stop), steps + 1
        name, kind = found.groups() if (found := _WORKLOAD.fullmatch(label)) else (None, label)
        # It gives no backend for the copies of inputs and outputs.
        yield Call(name or f"step {steps}", kind, backend.replace("Unknown", "unknown"), float(microseconds) / 1e3)


PROFILER = Profiler(
    ("CpuAcc", "CpuRef"),
    "its wall clock times the queueing of each layer, not the work",
    _read,
    note="where Arm NN does not name a layer, the steps are numbered as they ran",
)
