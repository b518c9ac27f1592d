"""Decides how onnx2tf lays out and names a model's inputs and outputs, so that shapes alone tell their layouts."""

import math
import re

import onnx
from onnx import helper, numpy_helper

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import TaskError
from edgepipe.measure.ports import is_fixed
from edgepipe.models.graph import all_nodes, dims_of, reads, rename_tensors
from edgepipe.quantize.outline import WEIGHTED
from edgepipe.quantize.recipe import RESCALE

_PLAIN = re.compile(r"[A-Za-z]\w*", re.ASCII)  # onnx2tf changes other names
_SPATIAL = re.compile(r"Conv|ConvTranspose|\w*Pool|Resize")
_KEEPS_AXES = {"Add", "Sub", "Mul", "Div", "Cast", "Pad", "Clip", "Relu", "Concat", "Slice", "BatchNormalization"}


def prepare(context: Context) -> Made:
    if len(context.inputs["model"].files) > 1:
        raise TaskError("the way to TFLite takes models of up to 1 GB")
    model = onnx.load(context.path("model"), format="protobuf")
    graph = model.graph
    value: Json = {"inputs": [each.name for each in graph.input], "outputs": {}}
    value["origins"] = _origins(graph)
    read = {name for node in graph.node for name in reads(node)} | set(value["inputs"])
    names = {name: f"edgepipe_input_{n}" for n, name in enumerate(value["inputs"]) if not _PLAIN.fullmatch(name)}
    for number, output in enumerate(graph.output):
        name, shape = f"edgepipe_output_{number}", dims_of(output)
        value["outputs"][name] = output.name
        # onnx2tf also loses an output that the graph itself reads.
        if is_fixed(shape) and (_hides_layout(shape) or output.name in read):
            flat = [1] * (len(shape or ()) != 2) + [math.prod(map(int, shape or ()))]  # never the shape that it has
            graph.initializer.append(helper.make_tensor(f"{name}_shape", onnx.TensorProto.INT64, [len(flat)], flat))
            graph.node.append(helper.make_node("Reshape", [output.name, f"{name}_shape"], [name], name))
            output.CopyFrom(helper.make_tensor_value_info(name, output.type.tensor_type.elem_type, flat))
        else:
            names[output.name] = name
    rename_tensors(graph, names)
    _keep_rescaling_apart(graph)
    value["kept"] = [
        each.name
        for each in graph.input
        if len(dims_of(each) or ()) > 2 and (_hides_layout(dims_of(each)) or not _is_channels_first(graph, each.name))
    ]
    (target := context.folder / "model.onnx").write_bytes(model.SerializeToString())
    return Made({OUT: target}, value)


def _keep_rescaling_apart(graph: onnx.GraphProto) -> None:
    """onnx2tf would fold a repair's Mul back into the convolution before it. A Neg stops that, and is removed later."""
    constants, written = (
        {each.name: each for each in graph.initializer},
        {node.output[0]: node.op_type for node in graph.node},
    )
    for position, node in reversed(list(enumerate(graph.node))):
        if node.name.endswith(RESCALE) and written.get(node.input[0]) in WEIGHTED:
            factors, negated = constants[node.input[1]], f"{node.name}/negated"
            factors.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(factors), factors.name))
            negation, node.input[0] = helper.make_node("Neg", node.input[:1], [negated], negated), negated
            graph.node.insert(position, negation)


def _origins(graph: onnx.GraphProto) -> dict[str, str]:
    """The node behind each word with which onnx2tf may start the name of a tensor, or of an operator of its own."""
    found: dict[str, str] = {}
    for node in all_nodes(graph):
        if node.input and node.input[0] in found:
            found[f"{node.name}_input"] = found[node.input[0]]
        found |= dict.fromkeys(filter(None, (node.name, *node.output)), f'{node.op_type} in node "{node.name}"')
        found.setdefault(f"ONNX_{node.op_type.upper()}", found[node.name])
    return found


def _hides_layout(shape: list[int | str] | None) -> bool:
    return shape is not None and is_fixed(shape) and len(shape) > 2 and len(set(shape[1:])) == 1 and shape[1] != 1


def _is_channels_first(graph: onnx.GraphProto, name: str) -> bool:
    """Whether it reaches a convolution or a pool with its axes as they are."""
    reached = {name}
    for node in graph.node:
        if not reached.isdisjoint(reads(node)):
            if _SPATIAL.fullmatch(node.op_type):
                return True
            reached.update(node.output if node.op_type in _KEEPS_AXES else ())
    return False
