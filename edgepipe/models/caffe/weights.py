"""A caffemodel: each layer's arrays, and the graph that it was saved with."""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from edgepipe.models.formats import why_unreadable
from edgepipe.runner.tensors import Array

_V1_LOSSES = {7, 13, 16, 21, 27, 28, 37}
# Only the fields that we read, by Caffe's numbers.
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Shape": {"dim": (1, "int64")},
    "Blob": {
        **{name: (number, "int32") for number, name in enumerate(("num", "channels", "height", "width"), 1)},
        "data": (5, "float"),
        "shape": (7, "Shape"),
        "double_data": (8, "double"),
    },
    "Layer": {
        "name": (1, "string"),
        "type": (2, "string"),
        "bottom": (3, "string"),
        "top": (4, "string"),
        "blobs": (7, "Blob"),
    },
    "V1": {
        "name": (4, "string"),
        "type": (5, "int32"),
        "bottom": (2, "string"),
        "top": (3, "string"),
        "blobs": (6, "Blob"),
    },
    "Net": {"layer": (100, "Layer"), "layers": (2, "V1")},
}


@dataclass(frozen=True)
class Saved:
    name: str
    is_loss: bool
    bottoms: list[str]
    tops: list[str]
    arrays: list[Array]


@functools.cache
def _net_class() -> Any:
    kinds: Any = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="caffe_weights.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            typed: Any = {"type_name": kind} if kind in _MESSAGES else {"type": getattr(kinds, f"TYPE_{kind.upper()}")}
            message.field.add(name=field, number=number, label=kinds.LABEL_REPEATED, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Net"))


def read_weights(name: str, path: Path) -> list[Saved]:
    try:
        net = _net_class().FromString(path.read_bytes())
        layers = [
            Saved(
                layer.name[0],
                any(kind in _V1_LOSSES or str(kind).endswith("Loss") for kind in layer.type),
                list(layer.bottom),
                list(layer.top),
                [_array(blob) for blob in layer.blobs],
            )
            for layer in (*net.layer, *net.layers)
        ]
    except (DecodeError, IndexError, ValueError):
        layers = []
    if not layers:
        raise why_unreadable(name, path, "a caffemodel from 2014 or later")
    return layers


def _array(blob: Any) -> Array:
    shape = blob.shape[0].dim if blob.shape else [*blob.num, *blob.channels, *blob.height, *blob.width]
    return np.array(blob.data or blob.double_data, np.float32).reshape(shape)


def unexplained(saved: list[Saved], used: Collection[str]) -> list[str]:
    """Layers with weights that the prototxt lacks. A branch that only leads to a loss was there for training."""
    to_loss: set[str] = set()
    to_used: set[str] = set()
    found = []
    for layer in reversed(saved):
        trains = layer.is_loss or not to_loss.isdisjoint(layer.tops)
        matters = (layer.name in used and bool(layer.arrays)) or not to_used.isdisjoint(layer.tops)
        # An in-place layer changes a blob that a used layer wrote, although no later weights may read it.
        in_place = layer.tops == layer.bottoms and any(each.name in used and each.tops == layer.tops for each in saved)
        if layer.arrays and layer.name not in used and (matters or in_place or not trains):
            found.append(layer.name)
        to_loss.update(layer.bottoms if trains else ())
        to_used.update(layer.bottoms if matters else ())
    return found[::-1]
