"""Operators that ncnn has, in forms that pnnx leaves unconverted, crashes on, or converts to something else."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import onnx

from edgepipe.engine.task import Json
from edgepipe.runtimes.ncnn.recurrent import restate_recurrent
from edgepipe.runtimes.ncnn.rewrite import Rewrite


def restate_nodes(graph: onnx.GraphProto, shapes: Mapping[str, Json]) -> bool:
    changed = False
    for index in reversed(range(len(graph.node))):
        if restate := _RESTATERS.get(graph.node[index].op_type):
            restate(new := Rewrite(graph, graph.node[index], shapes))
            if new.nodes:
                del graph.node[index]
                for node in reversed(new.nodes):
                    graph.node.insert(index, node)
                changed = True
    return changed


def _variadic(new: Rewrite) -> None:
    kind, inputs = new.old.op_type, list(new.old.input)
    pairwise = kind if kind in ("Max", "Min") else "Add"
    if (kind, len(inputs)) != (pairwise, 2):
        result = functools.reduce(functools.partial(new.add, pairwise), inputs)
        scale = [new.constant(1 / len(inputs))] if kind == "Mean" else []
        new.add("Mul" if scale else "Identity", result, *scale, to=new.old.output[0])


def _resize(new: Rewrite) -> None:
    """pnnx asks for PyTorch's rounding even where nothing is rounded, and never looks at the coordinates."""
    mode = new.settings.get("mode", b"nearest").decode()
    coordinates = new.settings.get("coordinate_transformation_mode", b"half_pixel").decode()
    rounding = new.settings.get("nearest_mode", b"round_prefer_floor").decode()
    centred = coordinates in ("half_pixel", "pytorch_half_pixel")
    if mode == "nearest" and (coordinates, rounding) != ("asymmetric", "floor"):
        sizes = zip(new.shape(new.old.input[0]), new.shape(new.old.output[0]), strict=True)
        if not (centred and rounding.startswith("round") and all(after % before == 0 for before, after in sizes)):
            raise new.lacks(f"with {coordinates} coordinates and {rounding} rounding")
    if mode != "nearest" and not centred and coordinates != "align_corners":
        raise new.lacks(f"in {mode} mode with {coordinates} coordinates")
    if new.settings.get("antialias"):
        raise new.lacks("with antialiasing")
    own = "asymmetric" if mode == "nearest" else "half_pixel" if centred else coordinates
    settings = new.settings | {"mode": mode, "nearest_mode": "floor", "coordinate_transformation_mode": own}
    new.add("Resize", *new.old.input, to=new.old.output[0], **settings)


def _pads(new: Rewrite) -> list[int]:
    """Of a pool: all the starts, then all the ends."""
    kernel, automatic = new.settings["kernel_shape"], new.settings.get("auto_pad", b"NOTSET")
    if not automatic.startswith(b"SAME"):
        return list(new.settings.get("pads", [0] * 2 * len(kernel)))
    totals = [
        max(0, (-(-size // stride) - 1) * stride + window - size)
        for size, window, stride in zip(new.shape(new.old.input[0])[2:], kernel, new.settings["strides"], strict=True)
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return less + more if automatic == b"SAME_UPPER" else more + less


def _max_pool(new: Rewrite) -> None:
    """pnnx puts automatic padding on the wrong side."""
    if new.settings.get("auto_pad", b"").startswith(b"SAME") and len(new.old.output) == 1:
        settings = new.settings | {"auto_pad": "NOTSET", "pads": _pads(new)}
        new.add("MaxPool", *new.old.input, to=new.old.output[0], **settings)


def _average_pool(new: Rewrite) -> None:
    """Where padding is uneven or windows overhang it: pad with zeros, and correct each window's divisor."""
    get, kernel, strides, pads = new.settings.get, new.settings["kernel_shape"], new.settings["strides"], _pads(new)
    rank, counts_pads = len(kernel), get("count_include_pad")
    if max(get("dilations", [1])) > 1:
        return
    if pads[:rank] == pads[rank:] and not (get("ceil_mode") and counts_pads):
        if get("auto_pad", b"NOTSET") != b"NOTSET":
            settings = new.settings | {"auto_pad": "NOTSET", "pads": pads}
            new.add("AveragePool", *new.old.input, to=new.old.output[0], **settings)
        return
    sizes, counts = new.shape(new.old.input[0])[2:], new.shape(new.old.output[0])[2:]
    ends, factors = [], np.ones((1, 1))
    for axis, (size, count, window, stride) in enumerate(zip(sizes, counts, kernel, strides, strict=True)):
        low, high = (-pads[axis], size + pads[rank + axis]) if counts_pads else (0, size)
        firsts = np.arange(count) * stride - pads[axis]
        factors = np.multiply.outer(factors, window / (np.minimum(firsts + window, high) - np.maximum(firsts, low)))
        ends.append(max(0, firsts[-1] + window - size))
    border = new.constant([0, 0, *pads[:rank], 0, 0, *ends])
    padded = new.add("Pad", new.old.input[0], border, new.constant(0.0), mode="constant")
    pooled = new.add("AveragePool", padded, kernel_shape=kernel, strides=strides)
    new.add("Mul", pooled, new.constant(factors), to=new.old.output[0])


def _indices(new: Rewrite) -> None:
    raise new.lacks("and has no tensors of indices")


_RESTATERS: dict[str, Callable[[Rewrite], None]] = {
    "Resize": _resize,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    **dict.fromkeys(("LSTM", "GRU", "RNN"), restate_recurrent),
    **dict.fromkeys(("Sum", "Mean", "Max", "Min"), _variadic),
    **dict.fromkeys(("TopK", "NonZero", "Unique", "NonMaxSuppression"), _indices),
}
