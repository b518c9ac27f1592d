"""The layers that slide a window."""

import math

from edgepipe.models.caffe.layer import Layer, integers
from edgepipe.models.caffe.prototxt import Block


def _per_axis(layer: Layer, settings: Block, key: str, default: int | None) -> list[int]:
    axes, short = len(layer.shape(layer.x)) - 2, key.removesuffix("_size")
    stated: list[int | None] = [*settings.values(key, int)] or [default]
    values = stated * axes if len(stated) == 1 else stated
    if axes == len(values) == 2:
        values = [settings.value(f"{short}_{side}", int, value) for side, value in zip("hw", values, strict=True)]
    found = [value for value in values if value is not None and value >= (key != "pad")]
    if len(found) != axes or not axes:
        raise layer.fault(f"{key} must be positive, with one value or one for each of its input's {axes} spatial axes")
    return found


def convolution(layer: Layer, transposed: bool = False, depthwise: bool = False) -> str:
    settings = layer.block.block("convolution_param")
    kernel, pads = _per_axis(layer, settings, "kernel_size", None), _per_axis(layer, settings, "pad", 0)
    inputs, outputs = layer.shape(layer.x)[1], settings.value("num_output", int, 0)
    group = settings.value("group", int, inputs if depthwise else 1)
    if settings.value("axis", int, 1) != 1 or group < 1 or inputs % group or outputs % group:
        raise layer.fault(f"its channels must be on axis 1, and group must divide both {inputs} and {outputs}")
    weights = [layer.weight(*((inputs, outputs // group) if transposed else (outputs, inputs // group)), *kernel)]
    weights += [layer.weight(outputs)] if settings.flag("bias_term", True) else []
    return layer.node(
        "ConvTranspose" if transposed else "Conv",
        layer.x,
        *weights,
        kernel_shape=kernel,
        pads=pads * 2,
        strides=_per_axis(layer, settings, "stride", 1),
        dilations=_per_axis(layer, settings, "dilation", 1),
        group=group,
    )


def pooling(layer: Layer) -> str:
    settings, x = layer.block.block("pooling_param"), layer.x
    op = {"MAX": "MaxPool", "AVE": "AveragePool"}[settings.choice("pool", "MAX", "AVE")]
    strides, pads = _per_axis(layer, settings, "stride", 1), _per_axis(layer, settings, "pad", 0)
    # `ceil_mode` is how a common fork says the same.
    rounds_up = (settings.choice("round_mode", "CEIL", "FLOOR") == "CEIL") & settings.flag("ceil_mode", True)
    if settings.flag("global_pooling", False):
        return layer.node(f"Global{op}", x)
    kernel, overhangs = _per_axis(layer, settings, "kernel_size", None), []
    for size, window, stride, pad in zip(layer.shape(x)[2:], kernel, strides, pads, strict=True):
        steps = (math.ceil if rounds_up else math.floor)((size + 2 * pad - window) / stride)
        steps -= any(pads) and steps * stride >= size + pad  # the last window must start inside the image
        if steps * stride >= size + pad:
            raise layer.fault(f"its last window lies outside its input of {layer.shape(x)}; choose another input size")
        overhangs.append(max(0, steps * stride + window - size - 2 * pad))
    # Spelt as padding, since runtimes differ on what ONNX's own ceil_mode means.
    if op == "MaxPool":
        ends = [pad + overhang for pad, overhang in zip(pads, overhangs, strict=True)]
        return layer.node(op, x, kernel_shape=kernel, strides=strides, pads=pads + ends)
    if not any(overhangs):
        return layer.node(op, x, kernel_shape=kernel, strides=strides, pads=pads * 2, count_include_pad=1)
    # Caffe's average counts the padding, but not what hangs over it.
    padded = layer.node("Pad", x, integers([0, 0, *pads] * 2)) if any(pads) else x
    return layer.node(op, padded, kernel_shape=kernel, strides=strides, pads=[0] * len(pads) + overhangs)


def local_response(layer: Layer) -> str:
    settings = layer.block.block("lrn_param")
    settings.choice("norm_region", "ACROSS_CHANNELS")  # Caffe's readers disagree on the other kind
    size, bias = settings.value("local_size", int, 5), settings.value("k", float, 1.0)
    alpha, beta = settings.value("alpha", float, 1.0), settings.value("beta", float, 0.75)
    return layer.node("LRN", layer.x, size=size, alpha=alpha, beta=beta, bias=bias)
