"""ResNet-18 with seeded random weights, as an exporter leaves it: batch norms folded in."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

SHAPE = (1, 3, 224, 224)


def write_resnet18(path: Path, extra_convolutions: int = 0) -> None:
    generator = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def weight(*shape: int) -> str:
        values = generator.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:] or 100) ** 0.5)
        weights.append(numpy_helper.from_array(values, f"weight_{len(weights)}"))
        return weights[-1].name

    def conv(x: str, inputs: int, outputs: int, size: int, stride: int) -> str:
        kernel, bias = weight(outputs, inputs, size, size), weight(outputs)
        return node("Conv", x, kernel, bias, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4)

    x = node("MaxPool", node("Relu", conv("input", 3, 64, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for _ in range(extra_convolutions):
        x = node("Relu", conv(x, 64, 64, 3, 1))
    for inputs, outputs in itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        stride = outputs // inputs
        body = conv(node("Relu", conv(x, inputs, outputs, 3, stride)), outputs, outputs, 3, 1)
        x = node("Relu", node("Add", body, conv(x, inputs, outputs, 1, stride) if stride > 1 else x))
    x = node("Gemm", node("Flatten", node("GlobalAveragePool", x)), weight(1000, 512), weight(1000), transB=1)
    image, logits = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in (("input", SHAPE), (x, (1, 1000)))
    )
    graph = helper.make_graph(nodes, "resnet18", [image], [logits], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
