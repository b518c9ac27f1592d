"""Which layers stay in float."""

import fnmatch
from collections.abc import Collection

from edgepipe.errors import InputError, unknown
from edgepipe.quantize.outline import WEIGHTED, Layer, Outline
from edgepipe.quantize.recipe import MOVING_TYPES, Recipe

Ranges = dict[str, list[float]]

_MASK_SIZE = 1e4  # attention masks hold values this large, or larger, and would flatten all the others


def select(outline: Outline, ranges: Ranges, wanted: Collection[str], float_tail: bool, lean: bool = False) -> Recipe:
    """`wanted` stay in float. With `lean`, so does all else that no int8 layer needs."""
    layers, fused, ranges = outline.layers, outline.fused, outline.with_fused(ranges)
    feeding, kept = outline.feeding_weighted(), {*wanted, *_masking(layers)}
    from_int8: set[str] = set()
    for layer in layers:
        # Past the last weights, a detector joins boxes and scores, which no one scale can hold.
        in_tail = layer.name not in feeding and layer.type not in WEIGHTED
        carries_on = layer.type in ("Relu", "Clip", "Add", *MOVING_TYPES) and from_int8.issuperset(layer.reads)
        needless = lean and layer.type not in WEIGHTED and not carries_on
        if (float_tail and in_tail) or needless or not _can_be_int8(layer, ranges):
            kept.add(layer.name)
        if layer.name not in kept:
            from_int8.update(layer.writes)
    weighted = [layer for layer in layers if layer.type in WEIGHTED]

    def written(among: list[Layer]) -> set[str]:
        names = [name for layer in among if layer.name in kept for name in layer.writes]
        return {*names, *(fused[name] for name in names if name in fused)}

    inner_types = {layer.type for layer in weighted if layer.name in feeding}
    return Recipe(
        ranges=ranges,
        float_layers=sorted(kept),
        # An activation that is fused into an int8 layer goes with it.
        float_writes=sorted(written(layers) - {fused[name] for name in fused.keys() - written(layers)}),
        float_tensors=sorted(written(weighted)),
        float_result_types=sorted({layer.type for layer in weighted} - inner_types) if float_tail else [],
    )


def _masking(layers: list[Layer]) -> set[str]:
    """Each sum that a softmax reads, and that softmax: attention adds its mask there."""
    sums = {name: layer.name for layer in layers if layer.type == "Add" for name in layer.writes}
    softmaxes = [layer for layer in layers if layer.type == "Softmax"]
    return {each for layer in softmaxes for name in layer.reads if name in sums for each in (sums[name], layer.name)}


def _can_be_int8(layer: Layer, ranges: Ranges) -> bool:
    tensors = [*layer.reads, *layer.writes]
    if layer.is_fragile or (layer.type in WEIGHTED and not layer.writes) or not all(name in ranges for name in tensors):
        return False  # a tensor without a range is not finite, or of an unknown type
    if layer.type == "Clip":
        # Quantizers drop a Clip and let the range do its work, but every int8 range includes zero.
        return all(ranges[name][0] <= 0 <= ranges[name][1] for name in layer.writes)
    return layer.type in WEIGHTED or all(ranges[name][0] > -0.99 * _MASK_SIZE for name in tensors)


def matching(outline: Outline, patterns: list[str]) -> set[str]:
    names = {layer.name: (layer.name, layer.type, *layer.writes) for layer in outline.layers}
    matched: set[str] = set()
    for pattern in patterns:
        hits = {name for name, known_as in names.items() if pattern in known_as or fnmatch.filter(known_as, pattern)}
        if not hits:
            raise InputError(f"quantize.keep_float: {unknown('layer', pattern, names)}")
        matched |= hits
    return matched
