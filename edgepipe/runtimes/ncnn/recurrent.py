"""pnnx knows LSTM, GRU and RNN only as PyTorch exports them: with initial states, and no axis of directions."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from edgepipe.engine.task import Json
from edgepipe.errors import TaskError
from edgepipe.measure.ports import is_fixed
from edgepipe.runner.tensors import Array
from edgepipe.runtimes.ncnn.convert import REMEDY

_STATES = {"LSTM": 2, "GRU": 1, "RNN": 1}
_LENGTHS, _FIRST_STATE = 4, 5  # positions among the inputs


def restate_recurrent(graph: onnx.GraphProto, shapes: Mapping[str, Json]) -> bool:
    found = [index for index, node in enumerate(graph.node) if node.op_type in _STATES]
    for index in reversed(found):
        for node in reversed(_restate(graph, graph.node[index], shapes)):
            graph.node.insert(index + 1, node)
    return bool(found)


def _restate(graph: onnx.GraphProto, node: NodeProto, shapes: Mapping[str, Json]) -> list[NodeProto]:
    """Changes the node, and returns those that follow it and restore its first output."""

    def constant(role: str, array: Array) -> str:
        graph.initializer.append(numpy_helper.from_array(array, name := f"{node.name}/{role}"))
        return name

    settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    states, shape = _STATES[node.op_type], shapes.get(node.input[0])
    inputs = [*node.input, *[""] * 8][:8]
    lacks = {
        "run in reverse": settings.get("direction") == b"reverse",
        "with peepholes": inputs[7],
        "with sequence lengths": inputs[_LENGTHS],
        "with clipping or coupled gates": "clip" in settings or settings.get("input_forget"),
        "without linear_before_reset": node.op_type == "GRU" and not settings.get("linear_before_reset"),
        "on a shape that depends on the data": not is_fixed(shape),
    }
    if lack := next((words for words, applies in lacks.items() if applies), None):
        raise TaskError(f"ncnn lacks {node.op_type} (node {node.name}) {lack}. {REMEDY}")
    (steps, batch, _), width = shapes[node.input[0]], settings["hidden_size"]
    directions = 2 if settings.get("direction") == b"bidirectional" else 1
    for position in range(_FIRST_STATE, _FIRST_STATE + states):
        inputs[position] = inputs[position] or constant(
            f"state {position}", np.zeros((directions, batch, width), np.float32)
        )
    node.input[:] = inputs[: _FIRST_STATE + states]
    sequence, *last = [name or f"{node.name}/unused {at}" for at, name in enumerate([*node.output, "", ""][:3])]
    raw, turned, joined, parted = (f"{node.name}/{role}" for role in ("raw", "turned", "joined", "parted"))
    node.output[:] = [raw, *last[:states]]
    return [
        helper.make_node("Transpose", [raw], [turned], turned, perm=[0, 2, 1, 3]),
        helper.make_node("Reshape", [turned, constant("flat", np.array([steps, batch, -1]))], [joined], joined),
        helper.make_node(
            "Reshape", [joined, constant("deep", np.array([steps, batch, directions, width]))], [parted], parted
        ),
        helper.make_node("Transpose", [parted], [sequence], f"{node.name}/restored", perm=[0, 2, 1, 3]),
    ]
