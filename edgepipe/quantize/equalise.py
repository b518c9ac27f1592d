"""Rescales channels so that one int8 step suits all of a tensor's. The model's answers stay as they are.

A factor is folded into the weights on either side. Where the layer there has none, a float Mul stands in for it.
"""

import collections
import math
from dataclasses import dataclass

import networkx as nx
import numpy as np
import onnx
from onnx import helper

from edgepipe.models.graph import keep_only, reads
from edgepipe.quantize.network import Network, attribute, output_axis
from edgepipe.quantize.outline import Outline
from edgepipe.quantize.recipe import RESCALE
from edgepipe.quantize.statistics import Seen
from edgepipe.runner.tensors import Array

_PER_CHANNEL = {
    "Relu",
    "LeakyRelu",
    "PRelu",
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "Identity",
}
_SAME_IF_CHANNELS_STAY = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}
_GATES = ("Sigmoid", "HardSigmoid")
_FLOOR = 0.02  # of the widest channel. One that was nearly silent in calibration may not stay so
_LEAST_GAIN = 1.2


@dataclass(frozen=True)
class Equalised:
    network: Network
    seen: dict[str, Seen]
    factors: dict[str, Array]  # what the channels of each new tensor were divided by
    multiplications: int  # that were added


class Equaliser:
    def __init__(self, network: Network, outline: Outline, seen: dict[str, Seen], symmetric: bool) -> None:
        self._network, self._outline, self._seen, self._symmetric = network, outline, seen, symmetric
        self._writers = {name: node for node in network.graph.node for name in node.output}
        self._readers: dict[str, list[onnx.NodeProto]] = collections.defaultdict(list)
        for node in network.graph.node:
            for name in set(reads(node)):
                self._readers[name].append(node)
        self._carried = {node.name: self._carried_by(node) for node in network.graph.node}
        self._outputs = {each.name for each in network.graph.output}
        joined: nx.Graph[str] = nx.Graph()
        joined.add_nodes_from(name for name in self._writers if self._channels(name))
        joined.add_edges_from(
            (name, node.output[0]) for node in network.graph.node for name in self._carried[node.name]
        )
        self._groups = [sorted(each) for each in nx.connected_components(joined) if all(map(self._channels, each))]

    def equalised(self, gain_for_a_mul: float, with_held_out: bool) -> Equalised:
        """A group of tensors that needs float Muls gets them only if that divides its rounding noise by this much."""
        factors: dict[str, Array] = {}
        for group in self._groups:
            if any(map(self._is_weighted_end, group)):
                found, gain = self._factors(group, with_held_out)
                if gain >= (gain_for_a_mul if any(map(self._needs_mul, group)) else _LEAST_GAIN):
                    factors |= dict.fromkeys(group, found)
        return self._rewritten(factors)

    def unchanged(self) -> Equalised:
        return self._rewritten({})

    def _channels(self, name: str) -> int:
        shape = self._outline.shape(name) or []
        is_seen = name in self._seen and name in self._writers
        return shape[1] if is_seen and len(shape) > 1 and len(self._seen[name].low) == shape[1] > 1 else 0

    def _carried_by(self, node: onnx.NodeProto) -> list[str]:
        """The inputs whose channels' factors come out of it unchanged."""
        kind, channels, inputs = node.op_type, self._channels(node.output[0]), list(node.input)
        before, after = (self._outline.shape(name) or [] for name in (inputs[0] if inputs else "", node.output[0]))
        if not channels or len(node.output) > 1:
            return []
        if kind == "Mul":  # squeeze and excite. In a swish the gate reads the same tensor, so nothing is carried
            gates = [self._writers[name] for name in inputs if name in self._writers]
            gates = [each for each in gates if each.op_type in _GATES and each.input[0] not in inputs]
            inputs = [name for name in inputs if len(gates) == 1 and name != gates[0].output[0]]
        elif kind not in ("Add", "Sub"):
            is_spatial = kind == "Resize" and before[:2] == after[:2]
            if kind == "ReduceMean" and before:
                axes = attribute(node, "axes") or self._network.constants.get(inputs[-1], [0])
                is_spatial = all(axis % len(before) > 1 for axis in axes)
            is_same = kind in _SAME_IF_CHANNELS_STAY and before[:2] == after[:2]
            inputs = inputs[:1] if kind in _PER_CHANNEL or is_spatial or is_same else []
        same_rank = kind not in ("Add", "Sub", "Mul") or all(
            len(self._outline.shape(each) or ()) == len(after) for each in inputs
        )
        return inputs if same_rank and all(self._channels(name) == channels for name in inputs) else []

    def _folds(self, node: onnx.NodeProto) -> bool:
        has_constants = all(name in self._network.constants for name in node.input[1:] if name)
        if node.op_type == "MatMul":
            return has_constants and len(self._outline.shape(node.input[0]) or ()) == self._weights(node).ndim == 2
        return node.op_type in ("Conv", "Gemm") and has_constants and not attribute(node, "transA")

    def _weights(self, node: onnx.NodeProto) -> Array:
        return self._network.constants[node.input[1]]

    def _is_weighted_end(self, name: str) -> bool:
        return any(map(self._folds, (self._writers[name], *self._readers[name])))

    def _is_read_as_it_was(self, name: str) -> bool:
        others = (
            node for node in self._readers[name] if not self._folds(node) and name not in self._carried[node.name]
        )
        return name in self._outputs or any(others)

    def _is_written_as_it_was(self, name: str) -> bool:
        return not (self._folds(self._writers[name]) or self._carried[self._writers[name].name])

    def _needs_mul(self, name: str) -> bool:
        return self._is_written_as_it_was(name) or self._is_read_as_it_was(name)

    def _factors(self, group: list[str], with_held_out: bool) -> tuple[Array, float]:
        """Also returns by how much they divide the power of the rounding noise that the next layers see."""
        # A pooled tensor has one value for each sample, which says little of its range.
        sizes = {name: math.prod(self._outline.shape(name) or ()) for name in group}
        ends = [self._seen[name].ends(with_held_out) for name in group if sizes[name] * 8 > max(sizes.values())]
        low, high = np.minimum(np.min(ends, axis=(0, 1)), 0), np.maximum(np.max(ends, axis=(0, 1)), 0)
        below_zero = [0.5] if self._symmetric else np.geomspace(0.002, 0.9, 30)  # the share of the levels
        spans = min(
            (np.maximum(high / (1 - each), -low / each) for each in below_zero), key=lambda s: np.square(s).sum()
        )
        if not spans.max():
            return np.ones_like(spans, np.float32), 0  # nothing but zeros, so nothing to even out
        spans = np.maximum(spans / spans.max(), _FLOOR)
        dense = [
            node
            for name in group
            for node in self._readers[name]
            if self._folds(node) and attribute(node, "group", 1) == 1
        ]
        factors, importance = spans, 1 / spans  # to a depthwise layer, each channel counts for itself
        if dense:
            # A dense layer's weights take on the factors and are rounded too, so the two share the burden.
            node = max(dense, key=lambda each: sizes[each.input[0]])
            weights = np.abs(np.moveaxis(self._weights(node), output_axis(node, self._network.constants) or 0, 0))
            weights = weights.reshape(*weights.shape[:2], -1).max(2)
            importance = np.maximum((weights / (weights.max(1, keepdims=True) + 1e-30)).max(0), _FLOOR)
            factors = np.sqrt(spans / importance)
        noise = np.square(importance * factors * (spans / factors).max()).sum()
        return (factors / factors.max()).astype(np.float32), float(np.square(importance).sum() / noise)

    def _rewritten(self, factors: dict[str, Array]) -> Equalised:
        made, nodes = self._network.copy(), []
        new = {name: f"{name}/equalised" for name in factors}
        for node in made.graph.node:
            folds, carried, name = self._folds(node), self._carried[node.name], node.output[0]
            if folds and (node.input[0] in new or name in new):
                _fold(made, node, factors.get(node.input[0]), factors.get(name))
            node.input[:] = [new.get(each, each) if folds or each in carried else each for each in node.input]
            nodes.append(node)
            for position, name in enumerate(node.output):
                if name in new and self._is_written_as_it_was(name):
                    nodes.append(self._multiply(made, name, 1 / factors[name], new[name]))
                elif name in new:
                    node.output[position] = new[name]
                    if self._is_read_as_it_was(name):
                        nodes.append(self._multiply(made, new[name], factors[name], name))
        added = len(nodes) - len(made.graph.node)
        made.replace_nodes(nodes)
        written = {name for node in made.graph.node for name in node.output}
        keep_only(made.graph.value_info, (each.name in written for each in made.graph.value_info))
        for name, renamed in new.items():
            made.graph.value_info.append(helper.make_tensor_value_info(renamed, 1, self._outline.shape(name)))
        seen = self._seen | {new[name]: self._seen[name].divided(each) for name, each in factors.items()}
        return Equalised(made, seen, {new[name]: each for name, each in factors.items()}, added)

    def _multiply(self, made: Network, source: str, factors: Array, target: str) -> onnx.NodeProto:
        rank = len(self._outline.shape(source) or self._outline.shape(target) or ())
        node = helper.make_node("Mul", [source], [target], target + RESCALE)
        made.replace_input(node, 1, factors.reshape(1, -1, *[1] * (rank - 2)), "factors")
        return node


def by_input_channel(node: onnx.NodeProto, weights: Array, axis: int, values: Array) -> Array:
    """One value for each channel that a layer reads, shaped to multiply its weights."""
    if node.op_type != "Conv":
        return np.expand_dims(values, axis)
    groups = attribute(node, "group", 1)
    by_output = np.repeat(values.reshape(groups, -1), len(weights) // groups, axis=0)
    return by_output.reshape(*weights.shape[:2], *[1] * (weights.ndim - 2))


def _fold(made: Network, node: onnx.NodeProto, read: Array | None, written: Array | None) -> None:
    weights, axis = made.constants[node.input[1]], output_axis(node, made.constants) or 0
    if read is not None:
        weights = weights * by_input_channel(node, weights, axis, read)
    if written is not None:
        weights = weights / np.expand_dims(written, [each for each in range(weights.ndim) if each != axis])
        if any(node.input[2:]):
            made.replace_input(node, 2, made.constants[node.input[2]] / written, "equalised")
    made.replace_input(node, 1, weights, "equalised")
