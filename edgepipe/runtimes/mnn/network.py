"""Reads the few fields of a .mnn file that we need. Field numbers follow MNN's schema."""

import mmap
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

from edgepipe.runner.tensors import Array


class OpType(IntEnum):
    CONCAT = 10
    CONVOLUTION = 12
    DEPTHWISE_CONVOLUTION = 13
    EXPAND_DIMS = 26
    FLATTEN = 28
    MATMUL = 39
    PERMUTE = 46
    RESHAPE = 73
    SLICE = 83
    SQUEEZE = 90
    TRANSPOSE = 100
    BATCH_MATMUL = 106
    UNSQUEEZE = 107
    CONVERT_TENSOR = 129


class _Fields:
    def __init__(self, buffer: mmap.mmap, position: int) -> None:
        self._table = Table(buffer, position)

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def _items(self, field: int) -> range:
        offset = self._offset(field)
        start, length = (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)
        return range(start, start + 4 * length, 4)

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
        return _Fields(self._table.Bytes, self._table.Indirect(self._table.Pos + self._offset(field)))

    def tables(self, field: int) -> list["_Fields"]:
        return [_Fields(self._table.Bytes, self._table.Indirect(item)) for item in self._items(field)]


@dataclass(frozen=True)
class Op:
    name: str
    type: int
    inputs: list[str]
    outputs: list[str]
    weights: Array | None  # of a convolution, where they are float: one row for each output channel


@dataclass(frozen=True)
class Network:
    ops: list[Op]
    has_subgraphs: bool


def read_network(path: Path) -> Network:
    with open(path, "rb") as file:
        buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    net = _Fields(buffer, encode.Get(packer.uoffset, buffer, 0))
    tensors = net.texts(7)
    return Network([_op(fields, tensors) for fields in net.tables(3)], has_subgraphs=bool(net.tables(10)))


def _op(fields: _Fields, tensors: list[str]) -> Op:
    kind, weights = fields.integer(5), None
    if kind in (OpType.CONVOLUTION, OpType.DEPTHWISE_CONVOLUTION):
        convolution = fields.table(2)
        values = convolution.numbers(1, "<f4")
        weights = values.reshape(convolution.table(0).integer(10), -1) if values.size else None
    inputs, outputs = ([tensors[index] for index in fields.numbers(field, "<i4")] for field in (0, 4))
    return Op(fields.text(3), kind, inputs, outputs, weights)
