"""Reads and writes the few fields of a .mnn file that we need. Field numbers follow MNN's schema."""

import mmap
import os
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from flatbuffers import Builder, encode, number_types, packer
from flatbuffers.table import Table

from edgepipe.engine.task import Json
from edgepipe.runner.tensors import Array

_INT8 = 6  # in MNN's DataType
_DTYPES = {1: "float32", 4: "uint8", _INT8: "int8"}  # it keeps the others as int32


class OpType(IntEnum):
    BINARY = 7
    CONCAT = 10
    CONVOLUTION = 12
    DEPTHWISE_CONVOLUTION = 13
    EXPAND_DIMS = 26
    FLATTEN = 28
    GATHER = 31
    INPUT = 34
    INTERP = 35
    MATMUL = 39
    PADDING = 45
    PERMUTE = 46
    POOLING = 47
    POOLING_3D = 112
    RELU = 69
    RELU6 = 70
    RESHAPE = 73
    SLICE = 83
    SLICE_TF = 84
    SQUEEZE = 90
    STRIDED_SLICE = 91
    TRANSPOSE = 100
    BATCH_MATMUL = 106
    UNSQUEEZE = 107
    CONVERT_TENSOR = 129


CONVOLUTIONS = (OpType.CONVOLUTION, OpType.DEPTHWISE_CONVOLUTION)
OLD_INT8_CONVOLUTIONS = (55, 96, 513, 515)  # of earlier quantizers, and of quantized TFLite files


class Scale(NamedTuple):
    step: float
    zero_point: int


class _Fields:
    def __init__(self, buffer: mmap.mmap, position: int) -> None:
        self._table = Table(buffer, position)

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def _items(self, field: int) -> range:
        offset = self._offset(field)
        start, length = (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)
        return range(start, start + 4 * length, 4)

    def position(self, field: int) -> int:
        offset = self._offset(field)
        assert offset, "the field is absent"
        return int(self._table.Pos + offset)

    def has(self, field: int) -> bool:
        return bool(self._offset(field))

    def integer(self, field: int, default: int = 0) -> int:
        return int(self._table.GetSlot(4 + 2 * field, default, number_types.Int32Flags))

    def numbers(self, field: int, dtype: str) -> Array:
        items = self._items(field)
        return np.frombuffer(self._table.Bytes, dtype, len(items), items.start)

    def text(self, field: int) -> str:
        offset = self._offset(field)
        return str(self._table.String(self._table.Pos + offset).decode()) if offset else ""

    def texts(self, field: int) -> list[str]:
        return [self._table.String(item).decode() for item in self._items(field)]

    def table(self, field: int) -> "_Fields":
        return _Fields(self._table.Bytes, self._table.Indirect(self.position(field)))

    def tables(self, field: int) -> list["_Fields"]:
        return [_Fields(self._table.Bytes, self._table.Indirect(item)) for item in self._items(field)]


@dataclass(frozen=True)
class Op:
    name: str
    type: int
    inputs: list[str]
    outputs: list[str]
    weights: Array | None  # of a convolution, where they are float: one row for each output channel
    has_relu: bool  # of a sum or another binary operation


@dataclass(frozen=True)
class Network:
    ops: list[Op]
    has_subgraphs: bool
    inputs: list[Json]  # as measure/ports.py describes them
    outputs: list[str]
    is_quantized: bool
    external_bytes: int  # the least that its second file must hold


def _root(path: Path) -> _Fields:
    with open(path, "rb") as file:
        buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return _Fields(buffer, encode.Get(packer.uoffset, buffer, 0))


def read_network(path: Path) -> Network:
    net = _root(path)
    tensors = net.texts(7)
    pairs = [(_op(fields, tensors), fields) for fields in net.tables(3)]
    ops = [op for op, _ in pairs]
    read = {name for op in ops for name in op.inputs}
    stored = [fields.table(2).numbers(6, "<i8") for op, fields in pairs if op.type in CONVOLUTIONS]
    return Network(
        ops,
        has_subgraphs=bool(net.tables(10)),
        inputs=[_input(op.outputs[0], fields.table(2)) for op, fields in pairs if op.type == OpType.INPUT],
        outputs=net.texts(4) or [name for op in ops if op.inputs for name in op.outputs if name not in read],
        is_quantized=any(each.has(4) for each in net.tables(1)) or any(op.type in OLD_INT8_CONVOLUTIONS for op in ops),
        external_bytes=max((int(extents[:2].sum()) for extents in stored), default=0),
    )


def _input(name: str, fields: _Fields) -> Json:
    shape = [1 if size < 1 and not axis else int(size) for axis, size in enumerate(fields.numbers(0, "<i4"))]
    dtype = _DTYPES.get(fields.integer(1, default=1), "int32")
    return {"name": name, "dtype": dtype, "shape": shape if shape and min(shape) > 0 else None}


def _op(fields: _Fields, tensors: list[str]) -> Op:
    kind, weights = fields.integer(5), None
    if kind in CONVOLUTIONS:
        convolution = fields.table(2)
        values = convolution.numbers(1, "<f4")
        weights = values.reshape(convolution.table(0).integer(10), -1) if values.size else None
    inputs, outputs = ([tensors[index] for index in fields.numbers(field, "<i4")] for field in (0, 4))
    has_relu = kind == OpType.BINARY and fields.table(2).integer(2) == 1
    return Op(fields.text(3), kind, inputs, outputs, weights, has_relu)


def replace_scales(path: Path, scales: dict[str, Scale]) -> None:
    """Append a new list of tensors' scales to a quantized model, and point the model at it."""
    net, builder = _root(path), Builder()
    described = [_describe(builder, index, scales[name]) for index, name in enumerate(net.texts(7)) if name in scales]
    builder.StartVector(4, len(described), 4)
    for table in reversed(described):
        builder.PrependUOffsetTRelative(table)
    builder.Finish(builder.EndVector())
    appendix, pointer = builder.Output(), net.position(1)
    with open(path, "r+b") as file:
        file.write(bytes(-file.seek(0, os.SEEK_END) % 8))
        target = file.tell() + encode.Get(packer.uoffset, appendix, 0)
        file.write(appendix)
        file.seek(pointer)
        file.write(packer.uoffset.pack(target - pointer))


def _describe(builder: Builder, tensor: int, scale: Scale) -> int:
    builder.StartObject(5)
    builder.PrependFloat32Slot(0, scale.step, 0)
    builder.PrependFloat32Slot(1, scale.zero_point, 0)
    builder.PrependInt32Slot(4, _INT8, 0)
    quantization = builder.EndObject()
    builder.StartObject(5)
    builder.PrependInt32Slot(1, tensor, 0)
    builder.PrependUOffsetTRelativeSlot(4, quantization, 0)
    return int(builder.EndObject())
