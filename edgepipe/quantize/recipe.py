"""The int8 recipe: tensor ranges, and the layers to keep in float. Each runtime writes its own int8 from it."""

import dataclasses
import fnmatch
import json
from dataclasses import dataclass
from pathlib import Path

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError, unknown

_WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
_MASK_SIZE = 1e4  # attention masks hold values this large, or larger, and would flatten all the others


@dataclass(frozen=True)
class Recipe:
    ranges: dict[str, list[float]]
    float_layers: list[str]
    float_writes: list[str]  # what they write, before and after a fused activation
    float_tensors: list[str]  # the same, of the weighted ones alone
    float_result_types: list[str]  # types of weighted layer that stand only at the end, and need not round results


def read_recipe(path: Path) -> Recipe:
    return Recipe(**json.loads(path.read_text()))


def make_recipe(context: Context) -> Made:
    found = json.loads(context.path("ranges").read_text())
    layers, ranges, fused = found["layers"], found["ranges"], found["fused"]
    for name in reversed(fused):
        if fused[name] in ranges:
            ranges[name] = ranges[fused[name]]
    automatic = context.params["method"] == "auto"
    feeding = _feeding_weighted(layers)
    kept = _matching(layers, context.params["keep_float"] or []) | _masking(layers)
    for layer in layers:
        # Past the last weights, a detector joins boxes and scores, which no one scale can hold.
        in_tail = layer["name"] not in feeding and layer["type"] not in _WEIGHTED
        if (automatic and in_tail) or not _can_be_int8(layer, ranges):
            kept.add(layer["name"])
    weighted = [layer for layer in layers if layer["type"] in _WEIGHTED]

    def written(among: list[Json]) -> list[str]:
        names = [name for layer in among if layer["name"] in kept for name in layer["writes"]]
        return sorted({*names, *(fused[name] for name in names if name in fused)})

    inner_types = {layer["type"] for layer in weighted if layer["name"] in feeding}
    recipe = Recipe(
        ranges=ranges,
        float_layers=sorted(kept),
        # An activation that is fused into an int8 layer goes with it.
        float_writes=sorted(set(written(layers)) - {fused[name] for name in fused.keys() - set(written(layers))}),
        float_tensors=written(weighted),
        float_result_types=sorted({layer["type"] for layer in weighted} - inner_types) if automatic else [],
    )
    target = context.folder / "recipe.json"
    target.write_text(json.dumps(dataclasses.asdict(recipe)))
    return Made({OUT: target})


def _feeding_weighted(layers: list[Json]) -> set[str]:
    """The layers whose results reach a layer with weights."""
    feeding: set[str] = set()
    wanted: set[str] = set()
    for layer in reversed(layers):
        if not wanted.isdisjoint(layer["writes"]):
            feeding.add(layer["name"])
        if layer["name"] in feeding or layer["type"] in _WEIGHTED:
            wanted.update(layer["reads"])
    return feeding


def _masking(layers: list[Json]) -> set[str]:
    """Each sum that a softmax reads, and that softmax: attention adds its mask there."""
    sums = {name: layer["name"] for layer in layers if layer["type"] == "Add" for name in layer["writes"]}
    softmaxes = [layer for layer in layers if layer["type"] == "Softmax"]
    return {
        each for layer in softmaxes for name in layer["reads"] if name in sums for each in (sums[name], layer["name"])
    }


def _can_be_int8(layer: Json, ranges: dict[str, list[float]]) -> bool:
    tensors = [*layer["reads"], *layer["writes"]]
    if layer["fragile"] or not all(name in ranges for name in tensors):
        return False  # a tensor without a range is not finite, or of an unknown type
    if layer["type"] == "Clip":
        # Quantizers drop a Clip and let the range do its work, but every int8 range includes zero.
        return all(ranges[name][0] <= 0 <= ranges[name][1] for name in layer["writes"])
    return layer["type"] in _WEIGHTED or all(ranges[name][0] > -0.99 * _MASK_SIZE for name in tensors)


def _matching(layers: list[Json], patterns: list[str]) -> set[str]:
    names = {layer["name"]: (layer["name"], layer["type"], *layer["writes"]) for layer in layers}
    matched: set[str] = set()
    for pattern in patterns:
        hits = {name for name, known_as in names.items() if pattern in known_as or fnmatch.filter(known_as, pattern)}
        if not hits:
            raise InputError(f"quantize.keep_float: {unknown('layer', pattern, names)}")
        matched |= hits
    return matched
