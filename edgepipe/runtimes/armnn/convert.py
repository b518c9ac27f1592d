"""Fits a TFLite graph to the parser of one release of Arm NN."""

import copy
import re
from collections.abc import Callable, Iterator

import numpy as np

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import CUT, TaskError
from edgepipe.tflite.graph import Graph, Op, Tensor, constant, options, reshape
from edgepipe.tflite.tidy import origin

# Its libraries count their interfaces, not the releases.
_20_08, _23_08 = 22, 33
_PARSED_BY_20_08 = {
    *("ADD", "AVERAGE_POOL_2D", "BATCH_TO_SPACE_ND", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "DEQUANTIZE"),
    *("DIV", "EXP", "FULLY_CONNECTED", "HARD_SWISH", "L2_NORMALIZATION", "LEAKY_RELU", "LOGISTIC", "MAXIMUM"),
    *("MAX_POOL_2D", "MEAN", "MINIMUM", "MUL", "NEG", "PACK", "PAD", "QUANTIZE", "RELU", "RELU6", "RESHAPE"),
    *("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SLICE", "SOFTMAX", "SPACE_TO_BATCH_ND", "SPLIT", "SPLIT_V"),
    *("SQUEEZE", "STRIDED_SLICE", "SUB", "TANH", "TRANSPOSE", "TRANSPOSE_CONV", "UNPACK"),
}
_PARSED_BY_23_08 = _PARSED_BY_20_08 | {
    *("ABS", "ARG_MAX", "ARG_MIN", "BATCH_MATMUL", "CAST", "CEIL", "DEPTH_TO_SPACE", "ELU", "EQUAL", "EXPAND_DIMS"),
    *("FLOOR_DIV", "GATHER", "GATHER_ND", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "LOG", "LOGICAL_NOT"),
    *("LOCAL_RESPONSE_NORMALIZATION", "LOG_SOFTMAX", "MIRROR_PAD", "NOT_EQUAL", "PADV2", "POW", "PRELU", "REDUCE_MAX"),
    *("REDUCE_MIN", "REDUCE_PROD", "REVERSE_V2", "RSQRT", "SHAPE", "SIN", "SPACE_TO_DEPTH", "SQRT", "SQUARE"),
    *("SQUARED_DIFFERENCE", "SUM", "TILE"),
}


def convert(context: Context) -> Made:
    library = context.values["libraries"][0]
    # A build whose library has no number, as on Android, is taken for a late one, whose parser speaks for itself.
    interface = int(match[1]) if (match := re.search(r"\.so\.(\d+)", library)) else _23_08 + 1
    if context.params["for_int8"] and interface < _23_08:
        raise TaskError(
            f"this Arm NN ({library}) is older than 23.08, and gives wrong answers for the int8 that edgepipe makes; "
            "name 23.08 or later in `sdks`, or ask for fp32"
        )
    graph = Graph(context.path("model"))
    rewrites = _REWRITES | (_REWRITES_BEFORE_23_08 if interface < _23_08 else {})
    graph.ops = [each for op in graph.ops for each in (rewrites[op.kind](op) if op.kind in rewrites else [op])]
    parsed = {_20_08: _PARSED_BY_20_08, _23_08: _PARSED_BY_23_08}.get(interface)
    for op in graph.ops if parsed else ():
        if op.kind not in (parsed or ()):
            lack, later = f"has no {op.kind} operator", "use Arm NN 23.08 or later, or " * (op.kind in _PARSED_BY_23_08)
        elif _samples_other_pixels(op):
            lack, later = f"ignores the half-pixel centres of {op.kind}", "export it with align_corners, or "
        elif interface == _20_08 and op.kind.endswith("SLICE") and len(op.inputs[0].shape) > 4:
            lack, later = "cannot slice more than four axes", ""
        else:
            continue
        raise TaskError(f"this Arm NN {lack}, for {origin(op, context.values['layouts']['origins'])}; {later}{CUT}")
    return Made({OUT: graph.save(context.folder)}, graph.signature())


def _samples_other_pixels(op: Op) -> bool:
    """Only a nearest neighbour that repeats each pixel is the same either way."""
    if not getattr(op.options, "halfPixelCenters", False):
        return False
    sides = zip(op.inputs[0].shape, op.outputs[0].shape, strict=True)
    return any(new % old if op.kind == "RESIZE_NEAREST_NEIGHBOR" else 1 < old != new for old, new in sides)


def _with(kind: str, source: Tensor, values: object, result: Tensor) -> Op:
    """An operation with a constant, which the parser wants of the same rank."""
    array = np.asarray(values)
    array = array.reshape((1,) * (len(source.shape) - array.ndim) + array.shape)
    own = options(kind.title() if kind in ("ADD", "MUL") else "MaximumMinimum")
    return Op(kind, [source, constant(f"{result.name}/constant", array)], [result], own)


def _grouped_convolution(op: Op) -> Iterator[Op]:
    (source, weights, bias), (result,) = op.inputs, op.outputs
    if (groups := source.shape[3] // weights.shape[3]) == 1:
        yield op
        return
    parts, results = (
        [each.like(f"{op.outputs[0].name} {n}", (*each.shape[:3], each.shape[3] // groups)) for n in range(groups)]
        for each in (source, result)
    )
    yield Op("SPLIT", [constant(f"{result.name}/axis", 3, "int32"), source], parts, options("Split", numSplits=groups))
    for n, (part, written) in enumerate(zip(parts, results, strict=True)):
        own = [constant(f"{each.name}/{n}", np.split(each.values, groups)[n]) for each in (weights, bias)]
        yield Op("CONV_2D", [part, *own], [written], copy.copy(op.options))
    yield Op("CONCATENATION", results, [result], options("Concatenation", axis=3))


def _unit_clamp(op: Op) -> Iterator[Op]:
    yield Op("RELU", op.inputs, [positive := op.outputs[0].like("positive")])
    yield _with("MINIMUM", positive, 1, op.outputs[0])


def _prelu(op: Op) -> Iterator[Op]:
    (source, slopes), (result,) = op.inputs, op.outputs
    if slopes.data is None:
        yield op
        return
    positive, negative, scaled = (result.like(name) for name in ("positive", "negative", "scaled"))
    yield Op("RELU", [source], [positive])
    yield _with("MINIMUM", source, 0, negative)
    yield _with("MUL", negative, slopes.values, scaled)
    yield Op("ADD", [positive, scaled], [result], options("Add"))


def _padding_with_value(op: Op) -> Iterator[Op]:
    """Zeros, plus a frame of that value."""
    (source, widths, value), (result,) = op.inputs, op.outputs
    if widths.data is None or value.scalar is None:
        yield op
        return
    inside = np.zeros([size if any(ends) else 1 for size, ends in zip(source.shape, widths.values, strict=True)])
    yield Op("PAD", [source, widths], [padded := result.like("zeros")], options("Pad"))
    yield _with("ADD", padded, np.pad(inside, widths.values, constant_values=value.scalar), result)


def _separate_bias(op: Op) -> Iterator[Op]:
    if len(op.inputs) < 4:
        yield op
        return
    yield Op(op.kind, op.inputs[:3], [unbiased := op.outputs[0].like("unbiased")], op.options)
    yield _with("ADD", unbiased, op.inputs[3].values, op.outputs[0])


def _stated_sizes(op: Op) -> Iterator[Op]:
    """The parser takes -1, for "all the rest", as a size."""
    op.inputs[2] = constant(f"{op.outputs[0].name}/sizes", op.outputs[0].shape, "int32")
    yield op


def _as_reshape(op: Op) -> Iterator[Op]:
    yield reshape(op.inputs[0], op.outputs[0])


Rewrites = dict[str, Callable[[Op], Iterator[Op]]]
_REWRITES: Rewrites = {"CONV_2D": _grouped_convolution, "RELU_0_TO_1": _unit_clamp, "SLICE": _stated_sizes}
_REWRITES |= dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), _as_reshape)
_REWRITES_BEFORE_23_08: Rewrites = {"PRELU": _prelu, "PADV2": _padding_with_value, "TRANSPOSE_CONV": _separate_bias}
