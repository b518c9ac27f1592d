"""What is left of training in an ONNX graph, and the true-or-false inputs that switch it off."""

import numpy as np
import onnx
from onnx import numpy_helper

from edgepipe.errors import InputError
from edgepipe.models.frameworks.exporting import ask_for_flag
from edgepipe.models.graph import all_graphs, all_nodes, dims_of, keep_only


def build_in_flags(graph: onnx.GraphProto, flags: dict[str, bool]) -> None:
    """Folding then drops the branches that they rule out, which a converter would otherwise have to read."""
    fixed = {}
    for value in graph.input:
        dims = dims_of(value) or []
        if value.name in flags and value.type.tensor_type.elem_type == onnx.TensorProto.BOOL and set(dims) <= {1}:
            fixed[value.name] = np.full([1] * len(dims), flags[value.name])
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in fixed.items())
    keep_only(graph.input, (value.name not in fixed for value in graph.input))


def require_inference_mode(name: str, graph: onnx.GraphProto) -> None:
    """For a folded graph. A Dropout that is off becomes an Identity, since MNN has no Dropout."""
    constants = {tensor.name: tensor for each in all_graphs(graph) for tensor in each.initializer}
    for node in all_nodes(graph):
        trains = any(attribute.name == "training_mode" and attribute.i for attribute in node.attribute)
        switch = "".join(node.input[2:]) if node.op_type == "Dropout" else None
        if switch and switch in (value.name for value in graph.input):
            raise InputError(f"{name} {ask_for_flag(switch, node.name)}")
        if switch in constants:
            trains = bool(numpy_helper.to_array(constants[switch]))
            if not any(node.output[1:]):
                node.op_type = "Identity"
                del node.input[1:], node.output[1:], node.attribute[:]
        if trains:
            raise InputError(f"{name} was saved in training mode, as {node.name} shows; export it again after eval()")
