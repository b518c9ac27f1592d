"""Tells logits from probabilities by the operators that make them, which no single answer can."""

import onnx

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made

_PROBABILITIES = {"Softmax", "Sigmoid", "HardSigmoid"}
_LOGITS = {"Gemm", "MatMul", "Conv", "BatchNormalization", "LogSoftmax"}
_SHAPING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Cast", "Dropout"}
_AVERAGING = {"GlobalAveragePool", "AveragePool", "ReduceMean"}


def find_activations(context: Context) -> Made:
    """The activation that each output still needs, where its graph shows that."""
    if context.values["model"].get("is_stand_in"):
        return Made(value={})
    (file,) = (name for name in context.inputs["model"].files if name.endswith(".onnx"))
    return Made(value=activations_in(onnx.load(context.path("model", file), "protobuf", False).graph))


def activations_in(graph: onnx.GraphProto) -> dict[str, str | None]:
    makers = {name: node for node in graph.node for name in node.output}

    def maker_of(name: str) -> onnx.NodeProto:
        """Past what only shapes or averages it. An empty node stands for an input or a weight."""
        while (node := makers.get(name, onnx.NodeProto())).op_type in _SHAPING | _AVERAGING:
            name = node.input[0]
        return node

    def needed(name: str) -> str | None:
        node = maker_of(name)
        if node.op_type == "Add" and len(computed := [each for each in node.input if each in makers]) == 1:
            return "softmax" if needed(computed[0]) == "softmax" else None  # a bias
        if node.op_type in _LOGITS:  # a matrix may also add up the probabilities of classes
            return None if maker_of(node.input[0]).op_type == "Softmax" else "softmax"
        return "none" if node.op_type in _PROBABILITIES else None

    return {each.name: needed(each.name) for each in graph.output}
