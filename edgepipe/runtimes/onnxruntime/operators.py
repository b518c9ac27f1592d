"""Counts multiply-accumulates in the graph that ONNX Runtime really ran."""

import json
from pathlib import Path

import onnx

from edgepipe.models.graph import all_graphs
from edgepipe.models.macs import macs_of

_INT8 = {
    "QLinearConv",
    "QLinearConvTranspose",
    "ConvInteger",
    "QGemm",
    "QLinearMatMul",
    "MatMulInteger",
    "MatMulIntegerToFloat",
}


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
            macs = macs_of(node, inputs, outputs, weights)
            total += macs
            int8 += macs * (node.op_type in _INT8)
    return int8, total
