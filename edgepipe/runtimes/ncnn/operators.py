"""Counts multiply-accumulates from the layers, and the shapes that ncnn really gave their blobs."""

import json
import math
from pathlib import Path

from edgepipe.runtimes.ncnn.network import Layer, parse_layers

_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def count_macs(trace: Path, model: Path) -> tuple[float, float] | None:
    layers = parse_layers(model.read_text(encoding="utf-8"))
    if not any(layer.is_int8 for layer in layers):
        return 0, 0
    if any(layer.type == "Einsum" for layer in layers):
        return None
    shapes = json.loads((trace / "blobs.json").read_text(encoding="utf-8"))
    macs = [
        _macs(layer, [shapes[blob] for blob in layer.inputs], shapes[layer.outputs[0]]) if layer.inputs else 0
        for layer in layers
    ]
    return sum(count for layer, count in zip(layers, macs, strict=True) if layer.is_int8), sum(macs)


def _macs(layer: Layer, inputs: list[list[int]], output: list[int]) -> float:
    """Each shape starts with its batch."""
    kind, number, first, results = layer.type, layer.number, inputs[0], math.prod(output)
    if kind.startswith(("Convolution", "DeformableConv")):
        return (number(6) or math.prod(inputs[1][1:])) * results / output[1]
    if kind.startswith("Deconvolution"):
        return (number(6) or math.prod(inputs[1][1:])) * math.prod(first) / first[1]
    if kind == "InnerProduct":
        return number(2) * results / number(0)
    if kind == "Gemm":
        return results * (number(9) if number(4) or number(5) else first[1 if number(2) else -1])
    if kind == "MatMul":
        return results * first[-1]
    if kind in _GATES:
        width, hidden = number(0), number(3, number(0))
        recurrent = hidden * width * (_GATES[kind] + (hidden != width))
        return math.prod(first[:-1]) * (number(1) + recurrent * (2 if number(2) == 2 else 1))
    if kind == "SDPA":
        return (math.prod(first) + results) * inputs[1][-2]
    if kind == "MultiHeadAttention":
        tensors = len(inputs) - bool(number(5)) - 2 * bool(number(7))  # a mask and a cache come last
        width, queries, keys = number(0), first[-2], inputs[min(1, tensors - 1)][-2]
        projections = 2 * queries * number(2) + keys * width * (number(3, width) + number(4, width))
        return first[0] * (projections + 2 * queries * keys * width)
    return 0
