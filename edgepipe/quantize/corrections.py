"""Small repairs that cost nothing when the model runs."""

import collections
import math
from collections.abc import Collection

import numpy as np
import onnx

from edgepipe.models.graph import reads
from edgepipe.quantize.equalise import by_input_channel
from edgepipe.quantize.network import Network, attribute, output_axis, rounded_weights
from edgepipe.quantize.outline import Outline
from edgepipe.quantize.statistics import Seen

_SIGMOID_IS_FLAT = 10  # there, a swish is within 0.0005 of its limit


def without_saturation(network: Network, outline: Outline, seen: dict[str, Seen]) -> dict[str, Seen]:
    """Clamps each tensor to where the layers that read it still tell its values apart."""
    readers, found = collections.defaultdict(list), outline.with_fused(seen)
    for node in network.graph.node:
        for name in reads(node):
            readers[name].append(node)
    for name in found.keys() - {each.name for each in network.graph.output}:
        gates = {node.output[0] for node in readers[name] if node.op_type.endswith("Sigmoid")}
        lows, highs = zip(
            *(_felt(node, gates, readers[name]) for node in readers[name]), (math.inf, -math.inf), strict=True
        )
        if min(lows) < max(highs):
            found[name] = found[name].clamped(min(lows), max(highs))
    return found


def _felt(node: onnx.NodeProto, gates: set[str], others: list[onnx.NodeProto]) -> tuple[float, float]:
    if node.op_type == "Mul" and not gates.isdisjoint(node.input):  # a swish, which is zero where its gate is shut
        return _felt(next(each for each in others if each.output[0] in node.input), set(), [])[0], math.inf
    if node.op_type == "HardSigmoid" and (slope := attribute(node, "alpha", 0.2)) > 0:
        offset = attribute(node, "beta", 0.5)
        return -offset / slope, (1 - offset) / slope
    known = {"HardSwish": (-3, math.inf), "Relu": (0, math.inf), "Sigmoid": (-_SIGMOID_IS_FLAT, _SIGMOID_IS_FLAT)}
    return known.get(node.op_type, (-math.inf, math.inf))


def with_corrected_biases(network: Network, seen: dict[str, Seen], float_layers: Collection[str]) -> Network:
    """Rounded weights shift each channel's mean by their error times the mean input."""
    made = network.copy()
    for node in made.graph.node:
        axis, source = output_axis(node, made.constants), seen.get(node.input[0] if node.input else "")
        if node.op_type not in ("Conv", "Gemm") or axis is None or node.name in float_layers or source is None:
            continue
        weights = made.constants[node.input[1]]
        channels = weights.shape[1 - axis] * attribute(node, "group", 1)
        bias = made.constants.get(node.input[2]) if any(node.input[2:]) else np.zeros(weights.shape[axis])
        if bias is not None and source.drawn.size and len(source.drawn) == channels and not attribute(node, "transA"):
            shift = (rounded_weights(weights, axis) - weights) * by_input_channel(
                node, weights, axis, source.drawn.mean(1)
            )
            made.replace_input(
                node, 2, bias - np.moveaxis(shift, axis, 0).reshape(weights.shape[axis], -1).sum(1), "corrected"
            )
    return made
