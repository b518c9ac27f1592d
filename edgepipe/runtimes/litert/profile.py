"""Reads the events of LiteRT's profiler."""

from collections.abc import Iterator

from edgepipe.engine.task import Json
from edgepipe.profiling.profiler import Call, Profiler

_BUILT_IN, _DELEGATED = 2, 8  # kinds of event
_HOLD_OTHERS = ("IF", "WHILE", "CALL_ONCE", "STABLEHLO_COMPOSITE", "STABLEHLO_WHILE", "STABLEHLO_CASE")


def _calls(events: Json) -> Iterator[Call]:
    steps = 0
    for tag, kind, microseconds, index, subgraph in events:
        if kind == _DELEGATED:
            steps += 1  # its own index starts again in each part of the graph that it takes
            yield Call(f"step {steps}", tag, "cpu (XNNPACK)", microseconds / 1e3)
        elif kind == _BUILT_IN and tag not in _HOLD_OTHERS:
            name = f"operator {index}" + f" of subgraph {subgraph}" * bool(subgraph)
            yield Call(name, tag, "cpu (built-in)", microseconds / 1e3)


PROFILER = Profiler(
    ("cpu",),
    "its profiler sees the GPU's part of the graph as one operator",
    lambda runs: [list(_calls(events)) for events in runs],
    note="XNNPACK does not name layers, so its steps are numbered as they ran; times are in whole microseconds",
    why_nothing="the SDK has no profiler, or the model has open shapes and needs `runner: native`",
)
