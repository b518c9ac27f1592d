"""One Caffe layer on its way to ONNX nodes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgepipe.errors import InputError
from edgepipe.models.caffe.prototxt import Block
from edgepipe.runner.tensors import Array

OPSET = 17


@dataclass
class Net:
    """The graph so far. Caffe's layers depend on their inputs' shapes, so each is inferred as it is made."""

    graph: onnx.GraphProto = field(default_factory=lambda: onnx.GraphProto(name="caffe"))
    types: dict[str, onnx.TypeProto] = field(default_factory=dict)
    small_constants: dict[str, onnx.TensorProto] = field(default_factory=dict)


@dataclass
class Layer:
    net: Net
    block: Block
    name: str
    inputs: list[str]
    top_count: int
    arrays: list[Array] | None  # None where the caffemodel has no such layer
    arrays_taken: int = 0

    @property
    def x(self) -> str:
        if len(self.inputs) != 1:
            raise self.fault(f"it takes one bottom, not {len(self.inputs)}")
        return self.inputs[0]

    def fault(self, message: str) -> InputError:
        return self.block.fault(f'layer "{self.name}": {message}')

    def shape(self, tensor: str) -> list[int]:
        return [dim.dim_value for dim in self.net.types[tensor].tensor_type.shape.dim]

    def axis(self, stated: int) -> int:
        rank = len(self.shape(self.inputs[0]))
        if not -rank <= stated < rank:
            raise self.fault(f"its input has {rank} axes, so it has no axis {stated}")
        return stated % rank

    def weight(self, *shape: int) -> Array:
        """The next of its arrays. Old files give every array four axes, so only those longer than 1 must match."""
        if not self.arrays or self.arrays_taken == len(self.arrays):
            lack = f"only {len(self.arrays)} of its arrays" if self.arrays else "no weights under this name"
            raise self.fault(f"the caffemodel has {lack}; use the prototxt that it was trained with")
        array = self.arrays[self.arrays_taken]
        self.arrays_taken += 1
        if array.size != math.prod(shape) or [*array.squeeze().shape] != [size for size in shape if size != 1]:
            raise self.fault(
                f"it needs weights of shape {list(shape)}, and the caffemodel has {list(array.shape)}; "
                "check the input's shape, and that the two files belong together"
            )
        return array.reshape(shape)

    def node(self, op: str, *inputs: str | Array | float, **attributes: Any) -> str:
        (result,) = self.nodes(op, 1, *inputs, **attributes)
        return result

    def nodes(self, op: str, outputs: int, *inputs: str | Array | float, **attributes: Any) -> list[str]:
        net, names = self.net, [each if isinstance(each, str) else self._constant(each) for each in inputs]
        results = [f"{self.name} ({len(net.types) + number})" for number in range(outputs)]
        node = helper.make_node(op, names, results, self.name, **attributes)
        try:
            schema, types = onnx.defs.get_schema(op, OPSET), {name: net.types[name] for name in names}
            known = {name: net.small_constants[name] for name in names if name in net.small_constants}
            net.types |= onnx.shape_inference.infer_node_outputs(schema, node, types, known)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise self.fault(f"it does not fit inputs of shape {[*map(self.shape, self.inputs)]}: {error}") from None
        if not all(name in net.types and min(self.shape(name), default=1) > 0 for name in results):
            raise self.fault(f"its input of shape {self.shape(self.inputs[0])} is too small for it")
        net.graph.node.append(node)
        return results

    def _constant(self, value: Array | float) -> str:
        array = value if isinstance(value, np.ndarray) and value.dtype == np.int64 else np.asarray(value, np.float32)
        tensor = numpy_helper.from_array(array, f"{self.name} ({len(self.net.types)})")
        self.net.graph.initializer.append(tensor)
        self.net.types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, array.shape)
        if array.dtype == np.int64:
            self.net.small_constants[tensor.name] = tensor
        return tensor.name


def integers(values: list[int]) -> Array:
    return np.array(values, np.int64)
