"""Operators that ncnn has, in forms that pnnx leaves unconverted, crashes on, or converts to something else."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import onnx

from edgepipe.engine.task import Json
from edgepipe.runtimes.ncnn.recurrent import restate_recurrent
from edgepipe.runtimes.ncnn.rewrite import Rewrite

_SPACINGS = ("strides", "dilations")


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


def _pads(new: Rewrite, kernel: list[int]) -> list[int]:
    """All the starts, then all the ends."""
    automatic, ones = new.settings.get("auto_pad", b"NOTSET"), [1] * len(kernel)
    if not automatic.startswith(b"SAME"):
        return list(new.settings.get("pads", [0] * 2 * len(kernel)))
    sizes, strides, gaps = new.shape(new.old.input[0])[2:], *(new.settings.get(key, ones) for key in _SPACINGS)
    totals = [
        max(0, (size - 1) // stride * stride + (window - 1) * gap + 1 - size)
        for size, window, stride, gap in zip(sizes, kernel, strides, gaps, strict=True)
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return less + more if automatic == b"SAME_UPPER" else more + less


def _spell_out_pads(new: Rewrite) -> None:
    """pnnx puts automatic padding on the wrong side, or gives up."""
    if new.settings.get("auto_pad", b"").startswith(b"SAME") and len(new.old.output) == 1:
        kernel = new.settings.get("kernel_shape") or new.shape(new.old.input[1])[2:]
        settings = new.settings | {"auto_pad": "NOTSET", "pads": _pads(new, kernel)}
        new.add(new.old.op_type, *new.old.input, to=new.old.output[0], **settings)


def _average_pool(new: Rewrite) -> None:
    """Where padding is uneven or windows overhang it: pad with zeros, and correct each window's divisor."""
    get, kernel, strides = new.settings.get, new.settings["kernel_shape"], new.settings["strides"]
    rank, pads, counts_pads = len(kernel), _pads(new, kernel), get("count_include_pad")
    if max(get("dilations", [1])) > 1:
        return
    if pads[:rank] == pads[rank:] and not (get("ceil_mode") and counts_pads):
        _spell_out_pads(new)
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


def _split(new: Rewrite) -> None:
    """Without sizes, pnnx writes a layer that crashes ncnn."""
    if not any(new.old.input[1:]):
        axis = new.settings.get("axis", 0)
        new.add("Split", new.old.input[0], new.constant([new.shape(name)[axis] for name in new.old.output]), axis=axis)
        new.nodes[-1].output[:] = new.old.output


def _gemm(new: Rewrite) -> None:
    """The canonical model flattens a sequence for its dense layers. There pnnx loses the batch axis, and so a rank."""
    rows, *constants = new.old.input
    before = next((node for node in new.graph.node if rows in node.output and node.op_type == "Reshape"), None)
    plain = {"transA": 0, "transB": 0, "alpha": 1, "beta": 1}
    if any(new.settings.get(key, plain[key]) != plain[key] for key in plain):
        return
    if not any(constants[1:]):  # without a bias, pnnx gives it another axis
        new.add("MatMul", rows, constants[0], to=new.old.output[0])
    if new.nodes or before is None:
        return
    source, result = new.shape(before.input[0]), new.shape(new.old.output[0])
    if len(source) > 2 and result[0] > source[0] and not result[0] % source[0] and len(new.shape(constants[1])) == 1:
        sequence = new.add("Reshape", before.input[0], new.constant([source[0], -1, new.shape(rows)[-1]]))
        summed = new.add("Add", new.add("MatMul", sequence, constants[0]), constants[1])
        new.add("Reshape", summed, new.constant(result), to=new.old.output[0])


def _reduce(new: Rewrite) -> None:
    """pnnx reads a list of one axis as an empty one."""
    axes = next((each for each in new.graph.initializer if each.name in new.old.input[1:]), None)
    if axes and list(axes.dims) == [1]:
        twice = new.constant(np.repeat(onnx.numpy_helper.to_array(axes), 2))
        new.add(new.old.op_type, new.old.input[0], twice, to=new.old.output[0], **new.settings)


def _indices(new: Rewrite) -> None:
    raise new.lacks("and has no tensors of indices")


_RESTATERS: dict[str, Callable[[Rewrite], None]] = {
    "Resize": _resize,
    "Split": _split,
    "Gemm": _gemm,
    **{f"Reduce{kind}": _reduce for kind in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp")},
    **dict.fromkeys(("Conv", "MaxPool"), _spell_out_pads),
    "AveragePool": _average_pool,
    **dict.fromkeys(("LSTM", "GRU", "RNN"), restate_recurrent),
    **dict.fromkeys(("Sum", "Mean", "Max", "Min"), _variadic),
    **dict.fromkeys(("TopK", "NonZero", "Unique", "NonMaxSuppression"), _indices),
}
