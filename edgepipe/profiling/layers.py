"""Statistics of layers' times."""

import collections
import statistics

from edgepipe.engine.task import Json
from edgepipe.profiling.document import Layer, TypeTotal
from edgepipe.profiling.profiler import Call


def layers_of_runs(runs: list[list[Call]]) -> list[Layer]:
    spent: dict[tuple[str, str, str], list[list[float]]] = collections.defaultdict(lambda: [[] for _ in runs])
    for number, run in enumerate(runs):
        for call in run:
            spent[call.name, call.type, call.where][number].append(call.milliseconds)
    return [
        Layer(*key, statistics.median(map(sum, calls)), "ms", statistics.median_high(map(len, calls)))
        for key, calls in spent.items()
    ]


def layers_of_vendor(layers: list[Json]) -> list[Layer]:
    """Cycles stay cycles, since the clock that ran them is not known."""
    return [
        Layer(each["name"], None, each["backend"], each["time"] / 1e3, "ms")
        if each["unit"] == "us"
        else Layer(each["name"], None, each["backend"], each["time"], each["unit"])
        for each in layers
    ]


def add_shares(layers: list[Layer]) -> dict[str, float]:
    """Returns the total in each unit."""
    totals: dict[str, float] = collections.defaultdict(float)
    for layer in layers:
        totals[layer.unit] += layer.time
    for layer in layers:
        layer.share = layer.time / totals[layer.unit] if totals[layer.unit] else None
    return dict(totals)


def by_type(layers: list[Layer], totals: dict[str, float]) -> list[TypeTotal]:
    groups = collections.defaultdict(list)
    for layer in layers:
        if layer.type:
            groups[layer.type, layer.where, layer.unit].append(layer.time)
    found = [
        TypeTotal(kind, where, len(times), sum(times), unit, sum(times) / totals[unit] if totals[unit] else None)
        for (kind, where, unit), times in groups.items()
    ]
    return sorted(found, key=lambda each: -each.time)
