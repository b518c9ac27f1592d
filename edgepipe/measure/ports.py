"""A converted or ready file may name, order, lay out and type its inputs and outputs in its own way.

Its signature lists `inputs` and `outputs`, each with a `name`, a `dtype` and a `shape`, which may be None.
A quantized one has a `scale` and a `zero_point`. Where a converter knows it, `stands_for` names the canonical tensor.
An `alias` is a second name by which it may be found in a reference. Where the shapes cannot show the layout,
`axes` says how to transpose the canonical tensor.
"""

import math

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT, Json, Needs, Output, Process, Task, distinct_id
from edgepipe.engine.tree import digest_of
from edgepipe.errors import InputError, some_of

Shape = list[int]
SIDES = ("inputs", "outputs")
_REMEDY = "`model.reference` must be the float model that it was made from"


def is_fixed(shape: Json) -> bool:
    return shape is not None and all(isinstance(size, int) for size in shape)


def axes_between(canonical: Shape, own: Shape, stated: list[int] | None = None) -> list[int] | None:
    """How to transpose the canonical tensor, so that a reshape gives the file's. None where they cannot be the same."""
    same = list(range(len(canonical)))
    orders = [same, [0, *same[2:], 1], [0, same[-1], *same[1:-1]]] if len(same) > 2 else [same]
    if stated and len(stated) == len(same):
        orders.insert(0, stated)

    def squeezed(shape: Shape) -> Shape:
        return [size for size in shape if size != 1]

    for view in (list, squeezed):
        for order in orders:
            if view([canonical[axis] for axis in order]) == view(own):
                return order
    flat = min(len(squeezed(own)), len(squeezed(canonical))) == 1
    return same if flat and math.prod(own) == math.prod(canonical) else None


def with_batch_of(shape: Json, port: Json) -> Json:
    """A port with `any_batch` takes it from the canonical tensor."""
    takes = port.get("any_batch") and port["shape"] and is_fixed(shape) and len(shape) == len(port["shape"])
    return port | {"shape": [shape[0], *port["shape"][1:]]} if takes else port


def match_ports(probe: Probe) -> Result:
    """The file's signature in the canonical model's order, each tensor with its `stands_for`."""
    canonical, own = probe.values["canonical"], probe.values["own"] or probe.values["canonical"]
    if canonical.get("is_stand_in"):  # then the samples are made in the file's own layout
        own = {side: [{key: each[key] for key in each if key != "axes"} for each in own[side]] for side in SIDES}
    ports = {side: pair(side, canonical[side], own[side]) for side in SIDES}
    if extra := {each["name"] for each in own["inputs"]} - {each["name"] for each in ports["inputs"]}:
        raise InputError(f"the model takes {some_of(sorted(extra))}, and its reference does not; {_REMEDY}")
    return Result(value=ports)


def pair(side: str, canonical: list[Json], own: list[Json]) -> list[Json]:
    """By name, and the others in order among those whose shapes fit."""
    free, paired = list(own), {}

    def fits(wanted: Json, port: Json) -> bool:
        port = with_batch_of(wanted["shape"], port)
        known = is_fixed(wanted["shape"]) and is_fixed(port["shape"])
        return not known or axes_between(wanted["shape"], port["shape"]) is not None

    def has_name(wanted: Json, port: Json) -> bool:
        names = (port.get("stands_for", port["name"]), port.get("alias", ""))
        return wanted["name"].removesuffix(":0") in (each.removesuffix(":0") for each in names) and fits(wanted, port)

    for test in (has_name, fits):
        for wanted in canonical:
            if wanted["name"] not in paired and (port := next((each for each in free if test(wanted, each)), None)):
                free.remove(port)
                port = with_batch_of(wanted["shape"], port)
                shape = port["shape"] if is_fixed(port["shape"]) or side == "outputs" else wanted["shape"]
                paired[wanted["name"]] = port | {"shape": shape, "stands_for": wanted["name"]}
    for wanted in canonical:
        if wanted["name"] not in paired:
            held = some_of(f"{each['name']} {each['shape'] or ''}".strip() for each in own)
            raise InputError(
                f"the reference has {wanted['name']} {wanted['shape']}, but the model's {side} are {held}; {_REMEDY}"
            )
    return [paired[each["name"]] for each in canonical]


def plan_translation(probe: Probe) -> Result:
    """Files with the same ports share the work, and those with the canonical ones need none."""
    side, samples = probe.params["side"], Output(*probe.params["samples"])
    ports, canonical = probe.values["ports"][side], probe.values["canonical"][side]
    if ports == [each | {"stands_for": each["name"]} for each in canonical]:
        return Result({OUT: probe.inputs["samples"]})
    params = {"ports": ports, "canonical": canonical}
    task = Task(
        distinct_id(f"lay out {side}", digest_of([params, probe.params["samples"]])),
        f"{__package__}.translate:translate_{side}",
        params=params,
        inputs={"samples": samples},
        needs=Needs(Process.SHARED, memory_mb=100, tools=("numpy",)),
    )
    return Result(then=(task,))
