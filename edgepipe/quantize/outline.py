"""What quantizing needs to know of a graph: its layers, and which float tensors join them."""

import collections
from dataclasses import dataclass
from typing import TypeVar

import onnx

from edgepipe.models.graph import dims_of, reads
from edgepipe.models.macs import macs_of

T = TypeVar("T")

WEIGHTED = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
_FUSED_ACTIVATIONS = ("Relu", "Clip")


@dataclass(frozen=True)
class Layer:
    name: str
    type: str
    reads: list[str]
    writes: list[str]
    macs: int
    is_fragile: bool


class Outline:
    def __init__(self, graph: onnx.GraphProto) -> None:
        values = [*graph.input, *graph.value_info, *graph.output]
        constants = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
        typed = {value.name: value.type.tensor_type.elem_type for value in values if value.type.tensor_type.elem_type}
        self.floats = {name for name, kind in typed.items() if kind == onnx.TensorProto.FLOAT} - constants.keys()
        self.dims = {value.name: dims_of(value) for value in values}
        others = (typed.keys() | constants.keys()) - self.floats
        uses = collections.Counter(
            [*(name for node in graph.node for name in reads(node)), *(each.name for each in graph.output)]
        )
        produced = {name for node in graph.node for name in node.output}
        self.fused = {
            node.input[0]: node.output[0]
            for node in graph.node
            if node.op_type in _FUSED_ACTIVATIONS and uses[node.input[0]] == 1 and node.input[0] in produced
        }
        passed_through = {value.name for value in graph.input} & {value.name for value in graph.output}

        def shapes(names: list[str]) -> list[list[int]]:
            return [constants.get(name) or self.shape(name) or [1, 1] for name in names]

        self.layers = [
            Layer(
                node.name,
                node.op_type,
                reads=[name for name in reads(node) if name not in others],
                writes=[name for name in node.output if name and name not in others],
                macs=macs_of(node, shapes([*node.input]), shapes([*node.output]), constants),
                # ONNX Runtime's quantizer drops a Gemm's factors, fails on a bias with rows, and makes a
                # cycle of an input that is also an output.
                is_fragile=_is_odd_gemm(node, constants) or not passed_through.isdisjoint(node.input),
            )
            for node in graph.node
        ]

    def shape(self, name: str) -> list[int] | None:
        """None unless it is fixed."""
        dims = self.dims.get(name)
        fixed = [size for size in dims or () if isinstance(size, int)]
        return fixed if fixed == dims else None

    def past_activations(self, name: str) -> str:
        while name in self.fused:
            name = self.fused[name]
        return name

    def with_fused(self, known: dict[str, T]) -> dict[str, T]:
        """A tensor that only an activation reads takes what is known of that one's result."""
        return known | {name: known[last] for name in self.fused if (last := self.past_activations(name)) in known}

    def feeding_weighted(self) -> set[str]:
        """The layers whose results reach a layer with weights."""
        feeding: set[str] = set()
        wanted: set[str] = set()
        for layer in reversed(self.layers):
            if not wanted.isdisjoint(layer.writes):
                feeding.add(layer.name)
            if layer.name in feeding or layer.type in WEIGHTED:
                wanted.update(layer.reads)
        return feeding


def _is_odd_gemm(node: onnx.NodeProto, constants: dict[str, list[int]]) -> bool:
    has_factors = any(each.name in ("alpha", "beta") and each.f != 1 for each in node.attribute)
    return node.op_type == "Gemm" and (has_factors or any(len(constants.get(name, ())) > 1 for name in node.input[2:]))
