"""The arrays of a .bin. It has no index, so ncnn's own layers are asked what they would read."""

import struct
from typing import Any, NamedTuple

import ncnn
import numpy as np

from edgepipe.runner.tensors import Array

INT8_TAG = struct.pack("<I", 0x000D4B38)
_TAGS: dict[bytes, str] = {
    bytes(4): "<f4",
    struct.pack("<I", 0x0002C056): "<f4",
    struct.pack("<I", 0x01306B47): "<f2",
    INT8_TAG: "i1",
}
_TABLE_BYTES = 1024  # any other tag starts a table of 256 floats, and then bytes that index it
_TAGGED = 0  # what a layer asks for where the file says the type
_FIXED_TYPES = {1: "<f4", 2: "<f2", 3: "i1", 4: "<f4", 5: "<f2", 6: "i1"}


class Stored(NamedTuple):
    raw: memoryview  # with its tag and padding
    values: Array


class _Recorder(ncnn.ModelBin):  # type: ignore[misc]
    def __init__(self, data: bytes) -> None:
        super().__init__()
        self._data, self.position = memoryview(data), 0
        self.arrays: list[Stored] = []

    def load(self, count: int, kind: int) -> Any:
        start = self.position
        tag = bytes(self._data[start : start + 4]) if kind == _TAGGED else b""
        dtype = np.dtype(_TAGS.get(tag, "u1") if kind == _TAGGED else _FIXED_TYPES[kind])
        first = start + 4 * (kind == _TAGGED) + _TABLE_BYTES * (dtype == np.uint8)
        self.position = first + -(-count * dtype.itemsize // 4) * 4
        if count <= 0 or self.position > len(self._data):
            return ncnn.Mat()
        values = np.frombuffer(self._data, dtype, count, first)
        if dtype == np.uint8:
            values = np.frombuffer(self._data, "<f4", 256, start + 4)[values]
        self.arrays.append(Stored(self._data[start : self.position], values))
        return ncnn.Mat(count, elemsize=1 if dtype == np.int8 else 4)  # the layer never runs, so it needs no values


def read_weights(param: str, data: bytes) -> list[list[Stored]]:
    """Those of each layer. Raises ValueError, with the reason, where the two files do not fit."""
    net, recorder, found = ncnn.Net(), _Recorder(data), []
    if net.load_param_mem(param):
        raise ValueError(f"ncnn {ncnn.__version__} refuses the parameters of a layer")
    for layer in net.layers():
        recorder.arrays = []
        if layer.load_model(recorder) or recorder.position > len(data):
            raise ValueError(f"the weights end before those of {layer.name} do")
        found.append(recorder.arrays)
    if recorder.position < len(data):
        raise ValueError(f"no layer reads the last {len(data) - recorder.position} bytes of the weights")
    return found
