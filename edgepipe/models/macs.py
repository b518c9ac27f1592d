"""The multiply-accumulates of an ONNX node."""

import math

import onnx

_WEIGHT_INPUT = {"QLinearConv": 3, "QLinearConvTranspose": 3}


def macs_of(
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
