"""The main graph of a TFLite file, in a form that is easy to edit."""

import collections
import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgepipe.engine.task import Json
from edgepipe.runner.tensors import Array

Shape = tuple[int, ...]

NONE, RELU, RELU6 = 0, 1, 3  # fused activations
LOWEST = -65504.0  # stands for minus infinity, since fp16 holds it too
_KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_DTYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}


@dataclass(eq=False)
class Tensor:
    name: str
    shape: Shape
    dtype: str = "float32"
    data: Array | None = None  # of a constant, as bytes
    quantization: Any = None
    raw: Any = field(default_factory=schema.TensorT)  # the fields that are never edited

    @property
    def values(self) -> Array:
        assert self.data is not None
        return self.data.view(self.dtype).reshape(self.shape)

    @property
    def scalar(self) -> float | None:
        """The value of a constant that is the same everywhere."""
        if self.data is None or self.dtype != "float32" or (self.values != self.values.flat[0]).any():
            return None
        return float(self.values.flat[0])

    @property
    def is_quantized(self) -> bool:
        return (
            self.quantization is not None and self.quantization.scale is not None and len(self.quantization.scale) > 0
        )

    @property
    def is_open(self) -> bool:
        """Whether its size is known only once the model has run. The batch follows that of the inputs."""
        return self.raw.shapeSignature is not None and -1 in self.raw.shapeSignature[1:]

    def like(self, suffix: str, shape: Sequence[int] | None = None) -> "Tensor":
        return Tensor(f"{self.name}/{suffix}", self.shape if shape is None else tuple(shape), self.dtype)


ABSENT = Tensor("", ())
"""An optional input that is left out."""


def constant(name: str, values: Any, dtype: str = "float32") -> Tensor:
    array = np.array(values, dtype, order="C")
    return Tensor(name, array.shape, dtype, array.reshape(-1).view(np.uint8))


@dataclass(eq=False)
class Op:
    kind: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    options: Any = None
    raw: Any = field(default_factory=schema.OperatorT)
    code: Any = None

    @property
    def activation(self) -> int | None:
        """None for an operator that cannot fuse one."""
        return getattr(self.options, "fusedActivationFunction", None)


def options(kind: str, **fields: Any) -> Any:
    made = getattr(schema, f"{kind}OptionsT")()
    vars(made).update(fields)
    return made


def reshape(source: Tensor, result: Tensor) -> Op:
    shape = constant(f"{result.name}/shape", result.shape, "int32")
    return Op("RESHAPE", [source, shape], [result], options("Reshape", newShape=list(result.shape)))


class Graph:
    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        self._model = model = schema.ModelT.InitFromPackedBuf(content, 0)
        for buffer in model.buffers:
            if buffer.offset > 1:  # after the flatbuffer, where Arm NN does not look
                buffer.data, buffer.offset, buffer.size = np.frombuffer(content, "u1", buffer.size, buffer.offset), 0, 0
        main = model.subgraphs[0]
        self.tensors = [self._tensor(each) for each in main.tensors]
        self.inputs, self.outputs = self._at(main.inputs), self._at(main.outputs)
        self.ops = [self._op(each) for each in main.operators or ()]
        self.has_subgraphs = len(model.subgraphs) > 1

    def _tensor(self, raw: Any) -> Tensor:
        data = self._model.buffers[raw.buffer].data
        shape = () if raw.shape is None else tuple(map(int, raw.shape))
        name = (raw.name or b"").decode(errors="replace")
        return Tensor(
            name, shape, _DTYPES[raw.type], data if data is not None and len(data) else None, raw.quantization, raw
        )

    def _at(self, indexes: Any) -> list[Tensor]:
        return [self.tensors[index] if index >= 0 else ABSENT for index in (() if indexes is None else indexes)]

    def _op(self, raw: Any) -> Op:
        code = self._model.operatorCodes[raw.opcodeIndex]
        kind = (
            code.customCode.decode() if code.customCode else _KINDS[max(code.builtinCode, code.deprecatedBuiltinCode)]
        )
        return Op(kind, self._at(raw.inputs), self._at(raw.outputs), raw.builtinOptions, raw, code)

    def readers(self) -> dict[Tensor, list[Op | None]]:
        """None stands for the caller, who reads the outputs."""
        found: dict[Tensor, list[Op | None]] = collections.defaultdict(list)
        for op in self.ops:
            for tensor in op.inputs:
                found[tensor].append(op)
        for tensor in self.outputs:
            found[tensor].append(None)
        return found

    def writers(self) -> dict[Tensor, Op]:
        return {tensor: op for op in self.ops for tensor in op.outputs}

    def signature(self) -> Json:
        """As measure/ports.py describes it."""
        main = next((each for each in self._model.signatureDefs or () if each.subgraphIndex == 0), None)
        maps = [*(main.inputs or ()), *(main.outputs or ())] if main else []
        aliases = {self.tensors[each.tensorIndex]: each.name.decode() for each in maps}

        def port(tensor: Tensor) -> Json:
            found: Json = {"name": tensor.name, "dtype": tensor.dtype, "shape": list(tensor.shape)}
            if tensor.is_quantized and tensor.dtype != "float32":
                found["scale"] = float(tensor.quantization.scale[0])
                found["zero_point"] = int(tensor.quantization.zeroPoint[0])
            return found | ({"alias": aliases[tensor]} if aliases.get(tensor, tensor.name) != tensor.name else {})

        outputs = [port(each) | ({"shape": None} if each.is_open else {}) for each in self.outputs]
        return {"inputs": [*map(port, self.inputs)], "outputs": outputs}

    def serialize(self) -> bytearray:
        """Without what no operator uses. The graph stays as it is."""
        model, main = copy.copy(self._model), copy.copy(self._model.subgraphs[0])
        model.subgraphs, model.metadata, model.metadataBuffer = [main, *model.subgraphs[1:]], None, None
        shared = {tensor.buffer for other in model.subgraphs[1:] for tensor in other.tensors or ()}
        last = max(shared, default=0)
        model.buffers = [each if n in shared else schema.BufferT() for n, each in enumerate(model.buffers[: last + 1])]
        model.operatorCodes = list(model.operatorCodes) if self.has_subgraphs else []
        used = (each for op in self.ops for each in (*op.inputs, *op.outputs) if each is not ABSENT)
        index = {each: n for n, each in enumerate(dict.fromkeys([*self.inputs, *used, *self.outputs]))}
        main.tensors = [_raw_tensor(each, model.buffers) for each in index]
        index[ABSENT] = -1
        main.inputs, main.outputs = ([index[each] for each in side] for side in (self.inputs, self.outputs))
        codes: dict[str, int] = {}
        main.operators = []
        for op in self.ops:
            if op.kind not in codes:
                codes[op.kind] = len(model.operatorCodes)
                model.operatorCodes.append(op.code or _code(op.kind))
            raw = copy.copy(op.raw)
            raw.opcodeIndex, raw.builtinOptions = codes[op.kind], op.options
            raw.builtinOptionsType = getattr(schema.BuiltinOptions, type(op.options).__name__[:-1], 0)
            raw.inputs, raw.outputs = ([index[each] for each in side] for side in (op.inputs, op.outputs))
            main.operators.append(raw)
        model.signatureDefs = [_signature_def(self, index)]
        builder = flatbuffers.Builder(sum(len(each.data) for each in model.buffers if each.data is not None) + 2**20)
        builder.Finish(model.Pack(builder), b"TFL3")
        content: bytearray = builder.Output()
        return content

    def save(self, folder: Path) -> Path:
        """Returns the tree to load it from."""
        (folder / "model").mkdir()
        (folder / "model" / "model.tflite").write_bytes(self.serialize())
        return folder / "model"


def _code(kind: str) -> Any:
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, kind)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)  # the only one that Arm NN 20.08 reads
    return code


def _raw_tensor(tensor: Tensor, buffers: list[Any]) -> Any:
    raw = copy.copy(tensor.raw)
    raw.name, raw.shape, raw.quantization = tensor.name, list(tensor.shape), tensor.quantization
    raw.type, raw.buffer = getattr(schema.TensorType, tensor.dtype.upper()), len(buffers)
    buffers.append(schema.BufferT())
    buffers[-1].data = tensor.data
    return raw


def _signature_def(graph: Graph, index: dict[Tensor, int]) -> Any:
    def mapped(tensor: Tensor) -> Any:
        entry = schema.TensorMapT()
        entry.name, entry.tensorIndex = tensor.name, index[tensor]
        return entry

    made = schema.SignatureDefT()
    made.signatureKey, made.inputs, made.outputs = (
        "serving_default",
        [*map(mapped, graph.inputs)],
        [*map(mapped, graph.outputs)],
    )
    return made
