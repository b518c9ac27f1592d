"""The recipe to MNN's own int8.

Scales come from the converted model, since the converter folds, splits and renames layers.
"""

from collections.abc import Callable

import numpy as np

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import TaskError
from edgepipe.quantize.recipe import Recipe, read_recipe
from edgepipe.runtimes.mnn.convert import run_converter
from edgepipe.runtimes.mnn.network import Op, OpType, Scale, read_network, replace_scales

# The converter wraps layers in these. Values pass through unchanged, so a range holds on their far side too.
_MOVES_VALUES = {
    *(OpType.CONVERT_TENSOR, OpType.RESHAPE, OpType.FLATTEN, OpType.SQUEEZE, OpType.UNSQUEEZE, OpType.EXPAND_DIMS),
    *(OpType.PERMUTE, OpType.TRANSPOSE, OpType.SLICE, OpType.CONCAT),
}
_POOLS = {OpType.POOLING, OpType.POOLING_3D}
# While it loads, MNN hands a scale backwards through all of these. Through the first set, that would clip the input.
_NARROWS = {*_POOLS, OpType.SLICE, OpType.SLICE_TF, OpType.STRIDED_SLICE, OpType.GATHER}
_HANDS_BACK = {*_NARROWS, *_MOVES_VALUES, OpType.RELU, OpType.RELU6, OpType.INTERP, OpType.PADDING}


def write_int8(context: Context) -> Made:
    if len(context.inputs["model"].files) > 1:
        raise TaskError("MNN cannot quantize a model whose weights it keeps in a second file, as it does past 2 GB")
    ops, recipe = read_network(context.path("model")).ops, read_recipe(context.path("recipe"))
    convolutions, scales = _choose_scales(ops, recipe)
    layers = [_layer(op, scales) for op in convolutions]
    steps = [{"type": "QUANTIZE", "quant_params": {"layer": layers}}]
    made = run_converter(context, "MNN", "model.mnn", steps=steps)
    if layers:
        replace_scales(made.outputs[OUT] / "model.mnn", scales)  # the converter writes only those of convolutions
    return made


def _choose_scales(ops: list[Op], recipe: Recipe) -> tuple[list[Op], dict[str, Scale]]:
    """The convolutions to quantize, and the scale of each tensor that needs its own."""
    moves = [op for op in ops if op.type in _MOVES_VALUES]
    before = {name: op.inputs[0] for op in moves if op.type != OpType.CONCAT for name in op.outputs}
    after = {name: op.outputs[0] for op in moves if op.type != OpType.SLICE for name in op.inputs}
    rectified = {op.outputs[0] for op in ops if op.has_relu}

    def known(name: str | None, step: Callable[[str], str | None]) -> str | None:
        while name is not None and name not in recipe.ranges:
            name = step(name)
        return name

    convolutions = []
    ranges: dict[str, list[float]] = {}
    for op in ops:
        if op.weights is not None and len(op.inputs) == 1:
            # A tensor that is also an output has its name only on the far side of a change of layout.
            source = known(op.inputs[0], before.get) or known(op.inputs[0], after.get)
            result = known(op.outputs[0], after.get)
            if source and result and result not in recipe.float_tensors:
                convolutions.append(op)
                ranges |= {op.inputs[0]: recipe.ranges[source], op.outputs[0]: recipe.ranges[result]}
    reached = set(ranges)
    for op in reversed(ops):
        if op.type in _HANDS_BACK and not reached.isdisjoint(op.outputs):
            if op.type in _POOLS and (result := known(op.outputs[0], after.get)):
                ranges.setdefault(op.outputs[0], recipe.ranges[result])
            for name in op.inputs if op.type == OpType.CONCAT else op.inputs[:1]:
                reached.add(name)
                needs_own = op.type in _NARROWS or op.type == OpType.INTERP or name in rectified
                if needs_own and (source := known(name, before.get) or known(name, after.get)):
                    ranges.setdefault(name, recipe.ranges[source])
    scales = {name: _scale(low, high, name in rectified) for name, (low, high) in ranges.items()}
    for op in ops:
        if op.type == OpType.INTERP and op.inputs[0] in scales:
            scales[op.outputs[0]] = scales[op.inputs[0]]  # it copies integers, and never rescales them
        elif op.type in _POOLS and (scale := scales.get(op.outputs[0])) and scale == scales.get(op.inputs[0]):
            # With two scales it runs in float. In int8 it rounds averages down, and on x86 gets maxima wrong.
            scales[op.outputs[0]] = scale._replace(step=scale.step * 1.01)
    return convolutions, scales


def _scale(low: float, high: float, symmetric: bool) -> Scale:
    """A ReLU that is fused into an int8 sum cuts at the integer 0, wherever the zero point is."""
    low, high = min(low, 0), max(high, 0)
    if symmetric:
        return Scale(max(high, 1e-12) / 127, 0)
    step = max(high - low, 1e-12) / 255
    return Scale(step, round(-128 - low / step))


def _layer(op: Op, scales: dict[str, Scale]) -> Json:
    def activation(name: str) -> Json:
        step, zero_point = scales[name]
        return {"name": name, "scales": [step], "zero_point": zero_point, "clamp_min": -128, "clamp_max": 127}

    assert op.weights is not None
    steps = np.maximum(np.abs(op.weights).max(axis=1), 1e-12) / 127
    return {
        "input": [activation(op.inputs[0])],
        "weight": [{"name": op.name, "scales": steps.tolist(), "clamp_min": -127, "clamp_max": 127}],
        "output": [activation(op.outputs[0])],
    }
