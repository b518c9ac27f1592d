"""Each type of layer, as ONNX nodes. A function returns the tensors for the layer's tops."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from edgepipe.models.caffe.layer import Layer, integers
from edgepipe.models.caffe.spatial import convolution, local_response, pooling


def _inner_product(layer: Layer) -> str:
    settings, shape = layer.block.block("inner_product_param"), layer.shape(layer.x)
    axis, outputs = layer.axis(settings.value("axis", int, 1)), settings.value("num_output", int, 0)
    inputs = math.prod(shape[axis:])
    matrix = layer.weight(inputs, outputs).T if settings.flag("transpose", False) else layer.weight(outputs, inputs)
    bias = [layer.weight(outputs)] if settings.flag("bias_term", True) else []
    rows = layer.x if (len(shape), axis) == (2, 1) else layer.node("Flatten", layer.x, axis=axis)
    result = layer.node("Gemm", rows, matrix, *bias, transB=1)
    return result if axis == 1 else layer.node("Reshape", result, integers([*shape[:axis], outputs]))


def _batch_norm(layer: Layer) -> str:
    settings, channels = layer.block.block("batch_norm_param"), layer.shape(layer.x)[layer.axis(1)]
    if not settings.flag("use_global_stats", True):
        raise layer.fault("with use_global_stats false it normalises by each batch, as in training; remove that line")
    mean, variance, (count,) = layer.weight(channels), layer.weight(channels), layer.weight(1)
    factor = 1 / count if count else 0  # Caffe stores running sums
    neutral = (np.ones(channels), np.zeros(channels))
    epsilon = settings.value("eps", float, 1e-5)
    return layer.node("BatchNormalization", layer.x, *neutral, mean * factor, variance * factor, epsilon=epsilon)


def _scale(layer: Layer) -> str:
    """By learnt values or by a second bottom, lined up from `axis`."""
    settings, shape = layer.block.block("scale_param"), layer.shape(layer.inputs[0])
    axis, count = layer.axis(settings.value("axis", int, 1)), settings.value("num_axes", int, 1)
    own = (
        layer.shape(layer.inputs[1]) if layer.inputs[1:] else shape[axis:] if count < 0 else shape[axis : axis + count]
    )
    spread = [*own, *[1] * (len(shape) - axis - len(own))]
    if layer.inputs[1:]:
        result = layer.node("Mul", layer.inputs[0], layer.node("Reshape", layer.inputs[1], integers(spread)))
    else:
        result = layer.node("Mul", layer.x, layer.weight(*spread))
    return layer.node("Add", result, layer.weight(*spread)) if settings.flag("bias_term", False) else result


def _eltwise(layer: Layer) -> str:
    settings = layer.block.block("eltwise_param")
    operation = settings.choice("operation", "PROD", "SUM", "MAX") if "operation" in settings.fields else "SUM"
    factors = settings.values("coeff", float) or [1.0] * len(layer.inputs)
    if len(factors) != len(layer.inputs) or any(
        layer.shape(each) != layer.shape(layer.inputs[0]) for each in layer.inputs
    ):
        raise layer.fault(
            f"its bottoms need one shape and one coeff each, and have {[*map(layer.shape, layer.inputs)]}"
        )
    terms = [
        layer.node("Mul", each, factor) if factor != 1 and operation == "SUM" else each
        for each, factor in zip(layer.inputs, factors, strict=True)
    ]
    return functools.reduce(
        functools.partial(layer.node, {"PROD": "Mul", "SUM": "Add", "MAX": "Max"}[operation]), terms
    )


def _relu(layer: Layer) -> str:
    slope = layer.block.block("relu_param").value("negative_slope", float, 0.0)
    return layer.node("LeakyRelu", layer.x, alpha=slope) if slope else layer.node("Relu", layer.x)


def _prelu(layer: Layer) -> str:
    shape, shared = layer.shape(layer.x), layer.block.block("prelu_param").flag("channel_shared", False)
    spread = [shape[layer.axis(1)], *[1] * (len(shape) - 2)]
    return layer.node("PRelu", layer.x, np.broadcast_to(layer.weight(1), spread) if shared else layer.weight(*spread))


def _power(layer: Layer) -> str:
    result, settings = layer.x, layer.block.block("power_param")
    for op, key, neutral in (("Mul", "scale", 1.0), ("Add", "shift", 0.0), ("Pow", "power", 1.0)):
        if (value := settings.value(key, float, neutral)) != neutral:
            result = layer.node(op, result, value)
    return result


def _concat(layer: Layer) -> str:
    settings = layer.block.block("concat_param")
    return layer.node("Concat", *layer.inputs, axis=settings.value("axis", int, settings.value("concat_dim", int, 1)))


def _slice(layer: Layer) -> list[str]:
    settings = layer.block.block("slice_param")
    axis = layer.axis(settings.value("axis", int, settings.value("slice_dim", int, 1)))
    ends = [0, *settings.values("slice_point", int), layer.shape(layer.x)[axis]]
    sizes = [integers([end - start for start, end in itertools.pairwise(ends)])] if len(ends) > 2 else []
    return layer.nodes("Split", layer.top_count, layer.x, *sizes, axis=axis)


def _crop(layer: Layer) -> str:
    settings, wanted = layer.block.block("crop_param"), layer.shape(layer.inputs[-1])
    axes = list(range(layer.axis(settings.value("axis", int, 2)), len(wanted)))
    starts = integers([*itertools.islice(itertools.cycle(settings.values("offset", int) or [0]), len(axes))])
    return layer.node("Slice", layer.inputs[0], starts, starts + integers(wanted[axes[0] :]), integers(axes))


def _flatten(layer: Layer) -> str:
    settings, shape = layer.block.block("flatten_param"), layer.shape(layer.x)
    first, last = layer.axis(settings.value("axis", int, 1)), layer.axis(settings.value("end_axis", int, -1))
    return layer.node("Reshape", layer.x, integers([*shape[:first], -1, *shape[last + 1 :]]))


def _reshape(layer: Layer) -> str:
    settings, shape = layer.block.block("reshape_param"), layer.shape(layer.x)
    axis, count = settings.value("axis", int, 0), settings.value("num_axes", int, -1)
    first = axis if axis >= 0 else len(shape) + axis + 1
    # In both formats, 0 copies the size at its own position.
    stated = [
        *shape[:first],
        *settings.block("shape").values("dim", int),
        *(shape[first + count :] if count >= 0 else ()),
    ]
    return layer.node("Reshape", layer.x, integers(stated))


def _permute(layer: Layer) -> str:
    order = layer.block.block("permute_param").values("order", int)
    return layer.node("Transpose", layer.x, perm=[*dict.fromkeys([*order, *range(len(layer.shape(layer.x)))])])


def _dropout(layer: Layer) -> str:
    settings = layer.block.block("dropout_param")
    kept = 1 - settings.value("dropout_ratio", float, 0.5)
    return layer.x if settings.flag("scale_train", True) else layer.node("Mul", layer.x, kept)


OPERATORS: dict[str, Callable[[Layer], str | list[str]]] = {
    "Convolution": convolution,
    **dict.fromkeys(("ConvolutionDepthwise", "DepthwiseConvolution"), functools.partial(convolution, depthwise=True)),
    "Deconvolution": lambda layer: convolution(layer, transposed=True),
    "Pooling": pooling,
    "LRN": local_response,
    "InnerProduct": _inner_product,
    "BatchNorm": _batch_norm,
    "Scale": _scale,
    "Eltwise": _eltwise,
    "ReLU": _relu,
    "ReLU6": lambda layer: layer.node("Clip", layer.x, 0.0, 6.0),
    "PReLU": _prelu,
    "ELU": lambda layer: layer.node("Elu", layer.x, alpha=layer.block.block("elu_param").value("alpha", float, 1.0)),
    "Sigmoid": lambda layer: layer.node("Sigmoid", layer.x),
    "TanH": lambda layer: layer.node("Tanh", layer.x),
    "AbsVal": lambda layer: layer.node("Abs", layer.x),
    "Power": _power,
    "Softmax": lambda layer: layer.node(
        "Softmax", layer.x, axis=layer.block.block("softmax_param").value("axis", int, 1)
    ),
    "Concat": _concat,
    "Slice": _slice,
    "Split": lambda layer: [layer.x] * layer.top_count,
    "Crop": _crop,
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Permute": _permute,
    "Dropout": _dropout,
}
