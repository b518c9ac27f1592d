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

from edgepipe.runner.tensors import Array

_INT8 = 6  # in MNN's DataType


class OpType(IntEnum):
    BINARY = 7
    CONCAT = 10
    CONVOLUTION = 12
    DEPTHWISE_CONVOLUTION = 13
    EXPAND_DIMS = 26
    FLATTEN = 28
    GATHER = 31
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

    def integer(self, field: int) -> int:
        return int(self._table.GetSlot(4 + 2 * field, 0, number_types.Int32Flags))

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


def _root(path: Path) -> _Fields:
    with open(path, "rb") as file:
        buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return _Fields(buffer, encode.Get(packer.uoffset, buffer, 0))


def read_network(path: Path) -> Network:
    net = _root(path)
    tensors = net.texts(7)
    return Network([_op(fields, tensors) for fields in net.tables(3)], has_subgraphs=bool(net.tables(10)))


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
