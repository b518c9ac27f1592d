"""Write Inception v3 as ONNX from timm's safetensors weights, without torch.

Usage: build.py WEIGHTS.safetensors MODEL.onnx
"""

import sys
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

BATCH_NORM_EPSILON = 1e-3


class Builder:
    """Collects nodes. Each method takes tensor names and returns the name of its result."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, op: str, inputs: list[str], name: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name=name, **attributes))
        return name

    def constant(self, name: str, value: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(value.astype(np.float32), name))
        return name

    def conv(self, x: str, name: str, stride: int = 1, padded: bool = True) -> str:
        """Convolution with its batch norm folded in, then ReLU."""
        gain, shift, mean, variance = (
            self.weights[f"{name}.bn.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + np.float32(BATCH_NORM_EPSILON))
        kernel = self.weights[f"{name}.conv.weight"] * scale[:, None, None, None]
        size = list(kernel.shape[2:])
        pads = [side // 2 if padded and stride == 1 else 0 for side in size] * 2
        inputs = [x, self.constant(f"{name}.weight", kernel), self.constant(f"{name}.bias", shift - mean * scale)]
        y = self.node("Conv", inputs, f"{name}.conv", kernel_shape=size, strides=[stride] * 2, pads=pads)
        return self.node("Relu", [y], name)

    def branch(self, x: str, block: str, name: str, depth: int = 1, stride: int = 1) -> str:
        """A chain of convolutions, of which the last may shrink the image."""
        layers = [name] if depth == 1 else [f"{name}_{number + 1}" for number in range(depth)]
        for layer in layers:
            x = self.conv(x, f"{block}.branch{layer}", stride if layer == layers[-1] else 1)
        return x

    def max_pool(self, x: str, block: str) -> str:
        return self.node("MaxPool", [x], f"{block}.max_pool", kernel_shape=[3, 3], strides=[2, 2])

    def pool_branch(self, x: str, block: str) -> str:
        name = f"{block}.average_pool"
        x = self.node("AveragePool", [x], name, kernel_shape=[3, 3], strides=[1, 1], pads=[1] * 4, count_include_pad=1)
        return self.branch(x, block, "_pool")

    def join(self, block: str, *branches: str) -> str:
        return self.node("Concat", list(branches), block, axis=1)


def inception_v3(net: Builder, x: str) -> str:
    branch = net.branch
    x = net.conv(net.conv(x, "Conv2d_1a_3x3", stride=2), "Conv2d_2a_3x3", padded=False)
    x = net.max_pool(net.conv(x, "Conv2d_2b_3x3"), "Pool1")
    x = net.max_pool(net.conv(net.conv(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", padded=False), "Pool2")
    for b in ("Mixed_5b", "Mixed_5c", "Mixed_5d"):
        x = net.join(b, branch(x, b, "1x1"), branch(x, b, "5x5", 2), branch(x, b, "3x3dbl", 3), net.pool_branch(x, b))
    b = "Mixed_6a"
    x = net.join(b, branch(x, b, "3x3", stride=2), branch(x, b, "3x3dbl", 3, stride=2), net.max_pool(x, b))
    for b in ("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"):
        x = net.join(b, branch(x, b, "1x1"), branch(x, b, "7x7", 3), branch(x, b, "7x7dbl", 5), net.pool_branch(x, b))
    b = "Mixed_7a"
    x = net.join(b, branch(x, b, "3x3", 2, stride=2), branch(x, b, "7x7x3", 4, stride=2), net.max_pool(x, b))
    for b in ("Mixed_7b", "Mixed_7c"):
        single, double = branch(x, b, "3x3_1"), branch(x, b, "3x3dbl", 2)
        forks = [branch(single, b, f"3x3_2{side}") for side in "ab"]
        forks += [branch(double, b, f"3x3dbl_3{side}") for side in "ab"]
        x = net.join(b, branch(x, b, "1x1"), *forks, net.pool_branch(x, b))
    x = net.node("Flatten", [net.node("GlobalAveragePool", [x], "global_pool")], "features", axis=1)
    classifier = [net.constant(name, net.weights[name]) for name in ("fc.weight", "fc.bias")]
    return net.node("Gemm", [x, *classifier], "logits", transB=1)


def main(weights_path: str, model_path: str) -> None:
    net = Builder(load_file(weights_path))
    image = helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, [1, 3, 299, 299])
    logits = helper.make_tensor_value_info(inception_v3(net, image.name), onnx.TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(net.nodes, "inception_v3", [image], [logits], net.constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), model_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
