"""Reads the trace of ONNX Runtime's profiler."""

import json

from edgepipe.engine.task import Json
from edgepipe.profiling.profiler import Call, Profiler

_KERNEL = "_kernel_time"
_HOLD_OTHERS = ("If", "Loop", "Scan")  # the nodes inside have events of their own


def _read(trace: Json) -> list[list[Call]]:
    runs: list[list[Call]] = [[]]
    for event in json.loads(trace, strict=False):  # in the order that they ended
        if (event["cat"], event["name"]) == ("Session", "model_run"):
            runs.append([])
        elif event["cat"] == "Node" and event["name"].endswith(_KERNEL):
            kind, where = event["args"]["op_name"], event["args"]["provider"].removesuffix("ExecutionProvider").lower()
            if kind not in _HOLD_OTHERS:
                runs[-1].append(Call(event["name"].removesuffix(_KERNEL), kind, where, event["dur"] / 1e3))
    return runs[:-1]


PROFILER = Profiler(
    ("cpu",),
    "its profiler times the launch of each kernel, not the work",
    _read,
    note="these are the nodes after ONNX Runtime's own fusions, in whole microseconds",
)
