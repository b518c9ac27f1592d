"""The recipe to MNN's own int8.

Scales come from the converted model, since the converter folds, splits and renames layers.
"""

from collections.abc import Callable

import numpy as np

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import Json
from edgepipe.errors import TaskError
from edgepipe.quantize.recipe import Recipe, read_recipe
from edgepipe.runtimes.mnn.convert import run_converter
from edgepipe.runtimes.mnn.network import Op, OpType, read_network

# The converter wraps layers in these. Values pass through unchanged, so a range holds on their far side too.
_MOVES_VALUES = {
    *(OpType.CONVERT_TENSOR, OpType.RESHAPE, OpType.FLATTEN, OpType.SQUEEZE, OpType.UNSQUEEZE, OpType.EXPAND_DIMS),
    *(OpType.PERMUTE, OpType.TRANSPOSE, OpType.SLICE, OpType.CONCAT),
}


def write_int8(context: Context) -> Made:
    if len(context.inputs["model"].files) > 1:
        raise TaskError("MNN cannot quantize a model whose weights it keeps in a second file, as it does past 2 GB")
    layers = _layers(read_network(context.path("model")).ops, read_recipe(context.path("recipe")))
    return run_converter(context, "MNN", "model.mnn", steps=[{"type": "QUANTIZE", "quant_params": {"layer": layers}}])


def _layers(ops: list[Op], recipe: Recipe) -> list[Json]:
    moves = [op for op in ops if op.type in _MOVES_VALUES]
    before = {name: op.inputs[0] for op in moves if op.type != OpType.CONCAT for name in op.outputs}
    after = {name: op.outputs[0] for op in moves if op.type != OpType.SLICE for name in op.inputs}

    def known(name: str | None, step: Callable[[str], str | None]) -> str | None:
        while name is not None and name not in recipe.ranges:
            name = step(name)
        return name

    layers = []
    for op in ops:
        if op.weights is None or len(op.inputs) != 1:
            continue
        source, result = known(op.inputs[0], before.get), known(op.outputs[0], after.get)
        if source and result and result not in recipe.float_tensors:
            scales = np.maximum(np.abs(op.weights).max(axis=1), 1e-12) / 127
            layers.append(
                {
                    "input": [_activation(op.inputs[0], *recipe.ranges[source])],
                    "weight": [{"name": op.name, "scales": scales.tolist(), "clamp_min": -127, "clamp_max": 127}],
                    "output": [_activation(op.outputs[0], *recipe.ranges[result])],
                }
            )
    return layers


def _activation(name: str, low: float, high: float) -> Json:
    low, high = min(low, 0), max(high, 0)
    scale = max(high - low, 1e-12) / 255
    return {
        "name": name,
        "scales": [scale],
        "zero_point": round(-128 - low / scale),
        "clamp_min": -128,
        "clamp_max": 127,
    }
