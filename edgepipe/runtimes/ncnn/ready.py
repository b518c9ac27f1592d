"""A user's own .param and .bin. ncnn crashes on many damaged files and misreads others, so they are checked first."""

import re
import shutil
import struct

import ncnn

from edgepipe.data.tables import read_text
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError, some_of
from edgepipe.models.formats import obvious_fault, why_unreadable
from edgepipe.runtimes.ncnn.network import BIN, MAGIC, PARAM, Layer, parse_layers
from edgepipe.runtimes.ncnn.weights import read_weights

_MAX_MB = 16
_AGAIN = "export or download it again"


def adopt(context: Context) -> Made:
    name, weights = context.inputs["model"].root, context.inputs["weights"].root
    text, layers = _read_param(context, name)
    data = context.path("weights").read_bytes()
    if data and (fault := obvious_fault(weights, context.path("weights"))):  # a model may have no weights
        raise fault
    try:
        read_weights(text, data)
    except ValueError as error:
        raise InputError(
            f"{weights} is cut short, or does not belong to {name}: {error}; {_AGAIN}, or set `model.weights`"
        ) from None
    (context.folder / PARAM).parent.mkdir()
    (context.folder / PARAM).write_bytes(text.encode())  # ncnn reads no byte order mark
    shutil.copyfile(context.path("weights"), context.folder / BIN)
    read = {blob for layer in layers for blob in layer.inputs}
    indices = {layer.inputs[0] for layer in layers if layer.type == "Embed"}
    for layer in reversed(layers):
        if layer.type in ("Split", "Reshape", "Squeeze", "ExpandDims") and not indices.isdisjoint(layer.outputs):
            indices.add(layer.inputs[0])
    shapes = {blob: layer.shape for layer in layers if layer.type == "Input" for blob in layer.outputs}
    ends = [blob for layer in layers for blob in layer.outputs if blob not in read and blob not in shapes]
    if not shapes or not ends:
        raise InputError(f"{name} has no {'output' if shapes else 'Input layer'}, so there is nothing to measure")
    inputs: list[Json] = [
        {"name": blob, "dtype": "int32" if blob in indices else "float32", "shape": (own := shapes[blob]) and [1, *own]}
        for blob in _in_order(list(shapes))
    ]
    inputs = [each | {"any_batch": True} for each in inputs]
    outputs = [{"name": blob, "dtype": "float32", "shape": None} for blob in _in_order(ends)]
    precision = "int8" if any(layer.is_int8 for layer in layers) else "fp32"
    return Made({OUT: (context.folder / PARAM).parent}, {"precision": precision, "inputs": inputs, "outputs": outputs})


def _read_param(context: Context, name: str) -> tuple[str, list[Layer]]:
    with open(context.path("model"), "rb") as file:
        head = file.read(64)
    if head.startswith(struct.pack("<I", MAGIC)):
        raise InputError(f"{name} is a binary .param.bin, which has lost its blobs' names; name the text .param")
    text = read_text(name, context.path("model"), _MAX_MB)
    if text.split(maxsplit=1)[:1] != [str(MAGIC)]:
        raise why_unreadable(name, context.path("model"), f"an ncnn .param, whose first line is {MAGIC}")
    if re.search(r"^pnnx\.Input\s", text, re.MULTILINE):
        raise InputError(f"{name} is pnnx's own graph; name the .ncnn.param that pnnx wrote beside it")
    try:
        layers = parse_layers(text)
    except ValueError as error:
        raise InputError(f"{name} is cut short or damaged: {error}; {_AGAIN}") from None
    if lacking := [f"{each.type} (layer {each.name})" for each in layers if ncnn.create_layer(each.type) is None]:
        raise InputError(f"{name} needs {some_of(lacking)}, which ncnn lacks; custom layers cannot be measured")
    return text, layers


def _in_order(blobs: list[str]) -> list[str]:
    """pnnx numbers them as the source does, and writes them in any order."""
    if all(re.fullmatch(r"(in|out)\d+", blob) for blob in blobs):
        return sorted(blobs, key=lambda blob: (len(blob), blob))
    return blobs
