"""Decides how onnx2tf lays out and names a model's inputs and outputs, so that shapes alone tell their layouts."""

import math
import re

import onnx
from onnx import helper

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
from edgepipe.measure.ports import is_fixed
from edgepipe.models.graph import all_nodes, dims_of, reads

_SPATIAL = re.compile(r"Conv|ConvTranspose|\w*Pool|Resize")
_KEEPS_AXES = {"Add", "Sub", "Mul", "Div", "Cast", "Pad", "Clip", "Relu", "Concat", "Slice", "BatchNormalization"}


def plan_layouts(context: Context) -> Made:
    """Its file is to be appended to the model's. Protobuf merges the two, so the weights need no second copy."""
    if len(context.inputs["model"].files) > 1:
        raise TaskError("the way to TFLite takes models of up to 1 GB")
    graph, extra = onnx.load(context.path("model"), format="protobuf").graph, onnx.ModelProto()
    outputs = []
    for number, output in enumerate(graph.output):
        shape = dims_of(output)
        # Each gets a second name, since onnx2tf changes odd ones. One whose layout its shape would hide is flattened.
        outputs.append(name := f"edgepipe_output_{number}")
        if _hides_layout(shape):
            flat = [1, math.prod(map(int, shape or ()))]
            extra.graph.initializer.append(helper.make_tensor(f"{name}_shape", onnx.TensorProto.INT64, [2], flat))
            extra.graph.node.append(helper.make_node("Reshape", [output.name, f"{name}_shape"], [name], name))
            extra.graph.output.append(helper.make_tensor_value_info(name, output.type.tensor_type.elem_type, flat))
        else:
            extra.graph.node.append(helper.make_node("Identity", [output.name], [name], name))
            extra.graph.output.add(name=name, type=output.type)
    kept = [
        each.name
        for each in graph.input
        if len(dims_of(each) or ()) > 2 and (_hides_layout(dims_of(each)) or not _is_channels_first(graph, each.name))
    ]
    (target := context.folder / "changes.onnx").write_bytes(extra.SerializeToString())
    return Made(
        {OUT: target},
        {
            "kept": kept,
            "inputs": [each.name for each in graph.input],
            "outputs": dict(zip(outputs, (each.name for each in graph.output), strict=True)),
            "nodes": [[node.op_type, node.name, *node.output] for node in all_nodes(graph)],
        },
    )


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
