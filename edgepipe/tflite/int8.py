"""The recipe to int8 TFLite, by TensorFlow Lite's quantization specification. Inputs and outputs stay float."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.quantize.fingerprints import Found
from edgepipe.runner.tensors import Array
from edgepipe.tflite.graph import ABSENT, LOWEST, Graph, Op, Tensor, constant
from edgepipe.tflite.ranges import MOVES_VALUES, find_ranges


class Scale(NamedTuple):
    step: float
    zero_point: int


class _Weighted(NamedTuple):
    source: int  # positions among the inputs
    bias: int
    channels: int  # the axis of the weights


_WEIGHTED = {
    "CONV_2D": _Weighted(0, 2, 0),
    "DEPTHWISE_CONV_2D": _Weighted(0, 2, 3),
    "FULLY_CONNECTED": _Weighted(0, 2, 0),
    "TRANSPOSE_CONV": _Weighted(2, 3, 0),
}
_FIXED = {"LOGISTIC": Scale(1 / 256, -128), "TANH": Scale(1 / 128, 0)}
_RESCALING = {"ADD", "SUB", "MUL", "MEAN", "CONCATENATION", "RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH", *_FIXED}
_NARROWEST = 1e-4  # kernels refuse scales that are too far apart, as that of a dead tensor would be


def write_int8(context: Context) -> Made:
    graph = Graph(context.path("model"))
    _Quantizer(graph, find_ranges(context, graph), **context.params).rewrite()
    return Made({OUT: graph.save(context.folder)}, graph.signature())


def _scale(low: float, high: float) -> Scale:
    low, high = min(low, 0), max(high, 0)
    step = max(high - low, _NARROWEST) / 255
    return Scale(float(np.float32(step)), round(-128 - low / step))


def _parameters(steps: Any, zero_point: int = 0, axis: int = 0) -> Any:
    made = schema.QuantizationParametersT()
    made.scale, made.quantizedDimension = np.array(steps, np.float32).reshape(-1), axis
    made.zeroPoint = np.full(len(made.scale), zero_point, np.int64)
    return made


def _quantized(name: str, values: Array, parameters: Any, dtype: str = "int8") -> Tensor:
    tensor = constant(name, np.rint(values), dtype)
    tensor.quantization = parameters
    return tensor


class _Quantizer:
    def __init__(
        self, graph: Graph, found: dict[Tensor, Found], dense_per_tensor: bool = False, in_float: Sequence[str] = ()
    ) -> None:
        self._graph, self._found, self._dense_per_tensor = graph, found, dense_per_tensor
        self._rescaling = _RESCALING.difference(in_float)
        self._scales = {tensor: _scale(each.low, each.high) for tensor, each in found.items()}
        self._ops: list[Op] = []
        self._twins: dict[Tensor, dict[Scale, Tensor]] = {}  # the first is the one that the others are made from
        self._weights: dict[tuple[Tensor, bytes], Tensor] = {}
        self._from_int8: set[Tensor] = set()
        self._widened: set[Tensor] = set()

    def rewrite(self) -> None:
        graph = self._graph
        self._share_scales()
        for op in graph.ops:
            if self._can_be_int8(op):
                self._quantize(op)
            else:
                self._need_float(op.inputs)
                self._ops.append(op)
        self._need_float(graph.outputs)
        graph.ops = self._ops

    def _share_scales(self) -> None:
        """A concatenation only copies, so the layers before it should write in its scale."""
        readers, writers = self._graph.readers(), self._graph.writers()
        for op in reversed(self._graph.ops):
            if op.kind == "CONCATENATION" and self._has_ranges(op):
                for tensor in op.inputs:
                    if len(readers[tensor]) == 1 and tensor in writers:
                        self._scales[tensor] = self._scales[op.outputs[0]]

    def _has_ranges(self, op: Op) -> bool:
        sources = [each for each in op.inputs if each.dtype == "float32" and each.data is None and each is not ABSENT]
        known = all(each in self._found for each in (*sources, *op.outputs))
        return known and not self._found[op.outputs[0]].from_float_layer

    def _can_be_int8(self, op: Op) -> bool:
        if op.kind in _WEIGHTED:
            others = [each for n, each in enumerate(op.inputs) if n != _WEIGHTED[op.kind].source and each is not ABSENT]
            return all(each.data is not None for each in others) and self._has_ranges(op)
        # Between float layers, any other would cost accuracy and gain nothing.
        follows_int8 = any(each in self._from_int8 for each in op.inputs)
        if op.kind in MOVES_VALUES:
            return follows_int8 and (op.kind != "PADV2" or op.inputs[2].scalar == LOWEST)
        return op.kind in self._rescaling and follows_int8 and self._has_ranges(op)

    def _quantize(self, op: Op) -> None:
        if op.kind in MOVES_VALUES:
            scale = next(iter(self._twins[next(each for each in op.inputs if each in self._from_int8)]))
        else:
            scale = _FIXED.get(op.kind) or self._scales[op.outputs[0]]
        if op.kind in _WEIGHTED:
            self._quantize_weighted(op, _WEIGHTED[op.kind])
        else:
            shared = scale if op.kind in MOVES_VALUES or op.kind == "CONCATENATION" else None
            op.inputs = [self._int8(each, shared) if each.dtype == "float32" else each for each in op.inputs]
        self._from_int8.update(op.outputs)
        op.outputs = [self._twin(each, scale) for each in op.outputs]
        self._ops.append(op)

    def _quantize_weighted(self, op: Op, at: _Weighted) -> None:
        source = op.inputs[at.source] = self._int8(op.inputs[at.source])
        step, weights = source.quantization.scale[0], op.inputs[1]
        values = weights.values
        bias = next(
            (each.values for each in op.inputs[at.bias :] if each is not ABSENT), np.zeros(values.shape[at.channels])
        )
        others = tuple(axis for axis in range(values.ndim) if axis != at.channels)
        peaks = np.maximum(values.max(others), -values.min(others))
        # A channel with next to no weights gets a step at which its bias still fits, and which kernels accept.
        least = np.maximum(np.abs(bias) / 2**29, self._scales[op.outputs[0]].step / 2**30) / step
        steps = np.maximum(peaks / 127, least).astype(np.float32)
        if op.kind == "FULLY_CONNECTED" and self._dense_per_tensor:
            steps = steps.max(keepdims=True)
        if (key := (weights, steps.tobytes())) not in self._weights:
            parameters = _parameters(steps, axis=at.channels)
            self._weights[key] = _quantized(weights.name, values / np.expand_dims(steps, others), parameters)
        op.inputs[1] = self._weights[key]
        name, steps = f"{op.outputs[0].name}/bias", steps * step
        op.inputs[at.bias :] = [_quantized(name, bias / steps.astype(np.float64), _parameters(steps), "int32")]

    def _twin(self, tensor: Tensor, scale: Scale) -> Tensor:
        twins = self._twins.setdefault(tensor, {})
        name = f"{tensor.name}/int8{'-' * bool(twins)}{len(twins) or ''}"
        twins[scale] = Tensor(name, tensor.shape, "int8", quantization=_parameters(*scale))
        return twins[scale]

    def _int8(self, tensor: Tensor, scale: Scale | None = None) -> Tensor:
        if tensor.data is not None:
            step, zero_point = scale or _scale(float(tensor.values.min()), float(tensor.values.max()))
            values = np.clip(np.rint(tensor.values.astype(np.float64) / step) + zero_point, -128, 127)
            return _quantized(tensor.name, values, _parameters(step, zero_point))
        twins = self._twins.get(tensor, {})
        scale = scale or next(iter(twins), None) or self._scales[tensor]
        if scale in twins:
            return twins[scale]
        source = next(iter(twins.values())) if tensor in self._from_int8 else tensor
        self._ops.append(Op("QUANTIZE", [source], [self._twin(tensor, scale)]))
        return self._ops[-1].outputs[0]

    def _need_float(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if tensor in self._from_int8 and tensor not in self._widened:
                self._widened.add(tensor)
                self._ops.append(Op("DEQUANTIZE", [self._int8(tensor)], [tensor]))
