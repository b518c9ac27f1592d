"""Counts multiply-accumulates in the graph that ONNX Runtime really ran."""

import json
import math
from pathlib import Path

import onnx

from edgepipe.models.graph import all_graphs

_INT8 = {
    "QLinearConv",
    "QLinearConvTranspose",
    "ConvInteger",
    "QGemm",
    "QLinearMatMul",
    "MatMulInteger",
    "MatMulIntegerToFloat",
}
_WEIGHT_INPUT = {"QLinearConv": 3, "QLinearConvTranspose": 3}


def count_macs(trace: Path, model: Path) -> tuple[float, float] | None:
    graphs = list(all_graphs(onnx.load(trace / "optimized.onnx", load_external_data=False).graph))
    nodes = {node.name: node for graph in graphs for node in graph.node}
    # The profile leaves out weights that a kernel has packed, so their shapes come from the graph.
    weights = {tensor.name: list(tensor.dims) for graph in graphs for tensor in graph.initializer}
    int8 = total = 0
    for event in json.loads((trace / "profile.json").read_text()):
        if event["cat"] == "Node" and (node := nodes.get(event["name"].removesuffix("_kernel_time"))):
            inputs, outputs = (
                [shape for entry in event["args"][side] for shape in entry.values()]
                for side in ("input_type_shape", "output_type_shape")
            )
            macs = _macs(node, inputs, outputs, weights)
            total += macs
            int8 += macs * (node.op_type in _INT8)
    return int8, total


def _macs(
    node: onnx.NodeProto, inputs: list[list[int]], outputs: list[list[int]], weights: dict[str, list[int]]
) -> int:
    kind = node.op_type

    def weight(position: int) -> list[int]:
        return weights.get(node.input[position]) or inputs[position]

    if "Conv" in kind:
        positions = inputs[0] if "Transpose" in kind else outputs[0]
        return math.prod(positions) * math.prod(weight(_WEIGHT_INPUT.get(kind, 1))[1:])
    if "MatMul" in kind or "Gemm" in kind:
        transposed = any(attribute.name == "transA" and attribute.i for attribute in node.attribute)
        return math.prod(outputs[0]) * inputs[0][-2 if transposed else -1]
    if kind in ("LSTM", "GRU", "RNN"):
        return math.prod(inputs[0][:2]) * (math.prod(weight(1)) + math.prod(weight(2)))
    if kind == "Attention" and not node.domain:
        return 2 * math.prod(inputs[0]) * inputs[1][-2]
    if kind == "Einsum":
        terms = node.attribute[0].s.decode().replace(" ", "").replace("...", "").partition("->")[0].split(",")
        sizes = {
            axis: size
            for term, shape in zip(terms, inputs, strict=False)
            for axis, size in zip(term[::-1], shape[::-1], strict=False)
        }
        return math.prod(sizes.values())
    return 0
