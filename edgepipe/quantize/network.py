"""A float model with its weights as arrays, so that many versions of it can be run without being written."""

import copy
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from edgepipe.models.graph import keep_only, reads
from edgepipe.models.plugins import PLUGINS, plugins_beside
from edgepipe.models.sessions import host_options
from edgepipe.quantize.outline import WEIGHTED, Outline
from edgepipe.runner.tensors import Array

_SMALL = 64  # shape inference may read the values of a constant of this size


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((onnx.helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def _stub(name: str, values: Array) -> onnx.TensorProto:
    if values.size <= _SMALL:
        return numpy_helper.from_array(values, name)
    kind = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    stub = onnx.TensorProto(name=name, dims=values.shape, data_type=kind, data_location=onnx.TensorProto.EXTERNAL)
    stub.external_data.add(key="location", value="in memory")
    return stub


class Network:
    def __init__(self, path: Path) -> None:
        whole = onnx.load(path, format="protobuf")
        self.constants: dict[str, Array] = {each.name: numpy_helper.to_array(each) for each in whole.graph.initializer}
        del whole.graph.initializer[:]
        self._model = onnx.ModelProto.FromString(whole.SerializeToString())  # which frees the weights' first copy
        self.graph = self._model.graph
        self._plugins = plugins_beside(path)

    def copy(self) -> Self:
        """Arrays are shared, so replace them and never change them."""
        other = copy.copy(self)
        other._model, other.constants = copy.deepcopy(self._model), dict(self.constants)
        other.graph = other._model.graph
        return other

    def replace_nodes(self, nodes: Iterable[onnx.NodeProto]) -> None:
        made = [copy.deepcopy(node) for node in nodes]
        del self.graph.node[:]
        self.graph.node.extend(made)

    def replace_input(self, node: onnx.NodeProto, position: int, values: Array, why: str) -> None:
        """Under a name of its own, since another layer may share the old one."""
        name = f"{node.name}/{why} {position}"
        self.constants[name] = np.ascontiguousarray(values, np.float32)
        node.input.extend([""] * (position + 1 - len(node.input)))
        node.input[position] = name

    def outline(self) -> Outline:
        return Outline(self._with(_stub).graph)

    def session(self, extra_outputs: Iterable[str] = ()) -> Any:
        model, options = self._with(_stub), host_options(self._plugins)
        own = {each.name for each in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in extra_outputs if name not in own)
        large = [each.name for each in model.graph.initializer if each.external_data]
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(self.constants[name]) for name in large]
        options.add_external_initializers(large, values)
        options.add_session_config_entry("session.disable_quant_qdq", "1")  # the rounding is simulated in float
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        providers, untouched = ["CPUExecutionProvider"], ["WeightBiasQuantization"]
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers, disabled_optimizers=untouched
        )

    def save(self, folder: Path, apart: bool) -> None:
        """As the canonical model is kept: with `apart`, the weights are in a second file."""
        model = self._with(lambda name, values: numpy_helper.from_array(values, name))
        onnx.save(model, folder / "model.onnx", save_as_external_data=apart, location="model.onnx.data")
        if self._plugins:
            shutil.copytree(self._plugins[0].parent, folder / PLUGINS)

    def _with(self, tensor_of: Any) -> onnx.ModelProto:
        model = copy.deepcopy(self._model)
        used = {name for node in model.graph.node for name in reads(node)} | {each.name for each in model.graph.output}
        keep_only(model.graph.value_info, (each.name not in self.constants for each in model.graph.value_info))
        model.graph.initializer.extend(tensor_of(*each) for each in self.constants.items() if each[0] in used)
        return model


def output_axis(node: onnx.NodeProto, constants: Mapping[str, Array]) -> int | None:
    """The axis of a layer's constant weights that has one entry for each channel that it writes."""
    if node.op_type not in WEIGHTED or node.input[1] not in constants:
        return None
    if node.op_type == "MatMul":
        return constants[node.input[1]].ndim - 1
    return int(node.op_type == "ConvTranspose" or (node.op_type == "Gemm" and not attribute(node, "transB")))


def rounded_weights(weights: Array, axis: int) -> Array:
    others = tuple(each for each in range(weights.ndim) if each != axis)
    steps = np.maximum(np.maximum(weights.max(others, keepdims=True), -weights.min(others, keepdims=True)), 1e-30) / 127
    result: Array = weights / steps
    np.rint(result, out=result)
    result *= steps
    return result
