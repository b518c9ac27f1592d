"""Walking and editing an ONNX graph."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import onnx


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for each in all_graphs(graph):
        yield from each.node


def all_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    for each in all_graphs(graph):
        yield from each.initializer
        for node in each.node:
            for attribute in node.attribute:
                yield from [attribute.t] if attribute.HasField("t") else attribute.tensors


def reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and the outer tensors that its branches and loops use."""
    inner = [graph for subgraph in subgraphs(node) for graph in all_graphs(subgraph)]
    names = [name for graph in inner for each in graph.node for name in each.input]
    return [name for name in (*node.input, *names, *(each.name for graph in inner for each in graph.output)) if name]


def real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Old files list their weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer} | {
        tensor.values.name for tensor in graph.sparse_initializer
    }
    return [value for value in graph.input if value.name not in weights]


def keep_only(field: Any, keep: Iterable[bool]) -> None:
    """Filter a repeated field in place, so that weights are not copied."""
    for index, kept in reversed(list(enumerate(keep))):
        if not kept:
            del field[index]


def prune(graph: onnx.GraphProto) -> None:
    """Remove what no output depends on."""
    producers = {name: node for node in graph.node for name in node.output}
    needed, pending = set(), [output.name for output in graph.output]
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += reads(producers[name]) if name in producers else []
    keep_only(graph.node, (not needed.isdisjoint(node.output) for node in graph.node))
    for field in (graph.input, graph.initializer, graph.value_info):
        keep_only(field, (each.name in needed for each in field))


def name_every_node(graph: onnx.GraphProto) -> None:
    """Patterns, the quantizer and profiles all address nodes by name, and files often leave them out."""
    taken: set[str] = set()
    for each in all_graphs(graph):
        for node in each.node:
            name = node.name or next(filter(None, node.output), node.op_type)
            while name in taken:
                name += "_"
            node.name = name
            taken.add(name)


def spell_out_defaults(graph: onnx.GraphProto) -> None:
    """MNN's converter crashes on a pool without strides, and on an LSTM with fewer than three outputs."""
    for node in all_nodes(graph):
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if node.op_type.endswith("Pool") and "kernel_shape" in attributes and "strides" not in attributes:
            node.attribute.append(onnx.helper.make_attribute("strides", [1] * len(attributes["kernel_shape"].ints)))
        if node.op_type == "LSTM":
            node.output.extend([f"{node.name} (hidden)", f"{node.name} (cell)"][len(node.output) - 1 :])


def give_boxes_by_corners(graph: onnx.GraphProto) -> None:
    """MNN's NonMaxSuppression ignores `center_point_box` without a word, and so keeps other boxes."""
    make = onnx.helper.make_node
    for each in list(all_graphs(graph)):
        for position, node in reversed(list(enumerate(each.node))):
            if node.op_type != "NonMaxSuppression" or not any(attribute.i for attribute in node.attribute):
                continue
            pairs, half, centre, size, reach, low, high, corners = (
                f"{node.output[0]} ({part})"
                for part in ("pairs", "half", "centre", "size", "reach", "low", "high", "corners")
            )
            each.initializer.append(onnx.helper.make_tensor(pairs, onnx.TensorProto.INT64, [2], [2, 2]))
            each.initializer.append(onnx.helper.make_tensor(half, onnx.TensorProto.FLOAT, [], [0.5]))
            steps = [
                make("Split", [node.input[0], pairs], [centre, size], axis=2),
                make("Mul", [size, half], [reach]),
                make("Sub", [centre, reach], [low]),
                make("Add", [centre, reach], [high]),
                make("Concat", [low, high], [corners], axis=2),
            ]
            node.input[0] = corners
            del node.attribute[:]
            for step in reversed(steps):
                each.node.insert(position, step)


def flatten_biases(graph: onnx.GraphProto) -> None:
    """Quantizers take a Gemm's bias only with one axis."""
    uses = collections.Counter(name for node in graph.node for name in reads(node))
    biases = {name for node in graph.node if node.op_type == "Gemm" for name in node.input[2:] if uses[name] == 1}
    keep_only(graph.value_info, (each.name not in biases for each in graph.value_info))
    for tensor in graph.initializer:
        if tensor.name in biases and len(tensor.dims) == 2 and tensor.dims[0] == 1:
            del tensor.dims[0]


def opset_of(model: onnx.ModelProto) -> int:
    return max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)


def dims_of(value: onnx.ValueInfoProto) -> list[int | str] | None:
    """A size for each fixed axis and a name for each open one, or None where even the rank is open."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in value.type.tensor_type.shape.dim]


def describe_tensor(value: onnx.ValueInfoProto) -> dict[str, Any]:
    element = value.type.tensor_type.elem_type
    kind = onnx.helper.tensor_dtype_to_np_dtype(element).name if element else str(value.type.WhichOneof("value"))
    return {"name": value.name, "dtype": kind.removesuffix("_type"), "shape": dims_of(value)}


def rename_tensors(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for each in all_graphs(graph):
        for field in (each.input, each.output, each.value_info, each.initializer):
            for value in field:
                value.name = names.get(value.name, value.name)
        for side in (side for node in each.node for side in (node.input, node.output)):
            side[:] = [names.get(name, name) for name in side]
