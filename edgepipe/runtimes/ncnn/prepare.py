"""Restates the canonical ONNX in the forms that pnnx knows, and refuses what would only crash it."""

import json
import re
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import CUT, TaskError
from edgepipe.models.graph import describe_tensor, dims_of, keep_only, prune, subgraphs
from edgepipe.runtimes.ncnn.convert import GRAPH
from edgepipe.runtimes.ncnn.restate import restate_nodes

_MOVES_VALUES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
_TRIAL_INDEX = 7  # pnnx tries the model on this, and crashes if a table has no such row


def prepare(context: Context) -> Made:
    """Most models need no change, and then no copy is kept."""
    model = onnx.load(context.path("model", "model/model.onnx"), format="protobuf", load_external_data=False)
    graph = model.graph
    values = {each.name: each for each in (*graph.input, *graph.value_info, *graph.output)}
    shapes = {name: dims_of(value) for name, value in values.items()}
    shapes |= {each.name: [*each.dims] for each in graph.initializer}
    _refuse(graph)
    nodes = [
        {
            "name": node.name,
            "type": node.op_type,
            "reads": list(node.input),
            "writes": list(node.output),
            "shapes": [shapes.get(name) for name in node.output],
        }
        for node in graph.node
    ]
    outputs = [*map(describe_tensor, graph.output)]
    changes = [
        _narrow_inputs(graph),
        _mark_embeddings(graph),
        _compute_outputs(graph),
        restate_nodes(graph, shapes),
    ]
    changes.append(_rename_weights(graph))
    (target := context.folder / GRAPH).parent.mkdir()
    target.write_text(json.dumps({"inputs": [*map(describe_tensor, graph.input)], "outputs": outputs, "nodes": nodes}))
    if any(changes):
        del graph.value_info[:]
        prune(graph)
        target.with_name("model.onnx").write_bytes(model.SerializeToString())
    return Made({OUT: target.parent})


def _refuse(graph: onnx.GraphProto) -> None:
    others = {each["name"]: each["dtype"] for each in map(describe_tensor, graph.output) if each["dtype"] != "float32"}
    for node in graph.node:
        if any(subgraphs(node)):
            raise TaskError(f"ncnn lacks {node.op_type} (node {node.name}): it has no branches or loops; {CUT}")
        if name := next((name for name in node.output if name in others), None):
            raise TaskError(
                f"ncnn lacks {node.op_type} (node {node.name}) with a result in {others[name]}: "
                f"its outputs are all float32; {CUT}"
            )


def _narrow_inputs(graph: onnx.GraphProto) -> bool:
    """ncnn takes floats, and int32 for an embedding. The host converts, and refuses a value that would change."""
    others = [each for each in graph.input if each.type.tensor_type.elem_type != TensorProto.FLOAT]
    for value in others:
        uses = list(_uses(graph, value.name))
        casts = [node for node in uses if node.op_type == "Cast" and helper.get_node_attr_value(node, "to") == 1]
        if len(casts) == len(uses):
            value.type.tensor_type.elem_type = TensorProto.FLOAT
            for node in casts:
                node.op_type = "Identity"
                del node.attribute[:]
        elif stray := next((node for node in uses if not _is_embedding(graph, node)), None):
            raise TaskError(
                f"ncnn lacks {stray.op_type} (node {stray.name}) on {describe_tensor(value)['dtype']}, the type of "
                f"{value.name}; export the model with float32 inputs, or use another runtime"
            )
        else:
            value.type.tensor_type.elem_type = TensorProto.INT64  # for any other, pnnx tries the model on garbage
    return bool(others)


def _uses(graph: onnx.GraphProto, name: str) -> Iterator[NodeProto]:
    for node in graph.node:
        if name in node.input:
            yield from _uses(graph, node.output[0]) if node.op_type in _MOVES_VALUES else [node]


def _is_embedding(graph: onnx.GraphProto, node: NodeProto) -> bool:
    return (
        node.op_type == "Gather"
        and not any(attribute.i for attribute in node.attribute)
        and any(each.name == node.input[0] and len(each.dims) == 2 for each in graph.initializer)
    )


def _mark_embeddings(graph: onnx.GraphProto) -> bool:
    """pnnx knows one only where the axis is left to its default."""
    found = [node for node in graph.node if _is_embedding(graph, node)]
    for node in found:
        keep_only(node.attribute, (each.name != "axis" for each in node.attribute))
        table = next(each for each in graph.initializer if each.name == node.input[0])
        if table.dims[0] <= _TRIAL_INDEX and not table.external_data:
            longer = np.pad(numpy_helper.to_array(table), [(0, _TRIAL_INDEX + 1 - table.dims[0]), (0, 0)])
            node.input[0] = f"edgepipe_table_{len(graph.initializer)}"
            graph.initializer.append(numpy_helper.from_array(longer, node.input[0]))
    return bool(found)


def _compute_outputs(graph: onnx.GraphProto) -> bool:
    """pnnx crashes on an input that is also an output, and removes an Identity."""
    sources = {each.name: each.name for each in graph.input}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in sources:
            sources[node.output[0]] = sources[node.input[0]]
    passed = [each for each in graph.output if each.name in sources]
    for output in passed:
        source, negated, output.name = sources[output.name], f"{output.name}/negated", f"{output.name}/passed"
        graph.node.append(helper.make_node("Neg", [source], [negated], negated))
        graph.node.append(helper.make_node("Neg", [negated], [output.name], output.name))
    return bool(passed)


def _rename_weights(graph: onnx.GraphProto) -> bool:
    """pnnx names layers after them, and a .param is cut at spaces, into words of 255 bytes at most."""
    odd = [each for each in graph.initializer if not re.fullmatch(r"[!-~]{1,200}", each.name)]
    names = {each.name: f"edgepipe_weights_{index}" for index, each in enumerate(odd)}
    for each in odd:
        each.name = names[each.name]
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    return bool(odd)
