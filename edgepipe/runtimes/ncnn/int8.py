"""The recipe to ncnn's own int8, as its ncnn2int8 would write it. No wheel has that program.

ncnn quantizes layer by layer, symmetrically: each rounds its own input, and writes floats unless it is told the scale
of the next.
"""

import dataclasses
import json
import os
from collections import defaultdict

import numpy as np

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import TaskError
from edgepipe.measure.translate import to_own
from edgepipe.quantize.fingerprints import Fingerprints, Found
from edgepipe.quantize.recipe import Recipe, read_recipe
from edgepipe.runner.adapter import RunnerError, Setup
from edgepipe.runtimes.ncnn.adapter import NcnnAdapter
from edgepipe.runtimes.ncnn.convert import GRAPH
from edgepipe.runtimes.ncnn.network import BIN, PARAM, Layer, format_layers, parse_layers
from edgepipe.runtimes.ncnn.runtime import Options
from edgepipe.runtimes.ncnn.weights import INT8_TAG, Stored, read_weights

_CONVOLUTIONS = ("Convolution", "ConvolutionDepthWise")
_ACTIVATION, _ACTIVATION_PARAMS = 9, 10
_ACTIVATIONS = {1: "ReLU", 2: "ReLU", 3: "Clip", 4: "Sigmoid", 5: "Mish", 6: "HardSwish"}
_FOLDED = ("BatchNormalization", "Add", "Sub", "Mul", "Div")  # pnnx may fold these into the weights before them
_WRITES_INT8 = 100  # added to a convolution's int8 parameter


def write_int8(context: Context) -> Made:
    text = context.path("model", PARAM).read_text(encoding="utf-8")
    layers, weights = parse_layers(text), read_weights(text, context.path("model", BIN).read_bytes())
    scales = _choose_scales(context, layers)
    readers = defaultdict(list)
    for layer in layers:
        for blob in layer.inputs:
            readers[blob].append(layer)
    (context.folder / PARAM).parent.mkdir()
    with open(context.folder / BIN, "wb") as file:
        for layer, arrays in zip(layers, weights, strict=True):
            if layer.outputs[0] in scales:
                following = _scale_wanted(layer.outputs[0], readers, scales) if layer.type in _CONVOLUTIONS else None
                file.writelines(_quantize(layer, arrays, scales[layer.outputs[0]], following))
            else:
                file.writelines(array.raw for array in arrays)
    (context.folder / PARAM).write_text(format_layers(layers), encoding="utf-8")
    return Made({OUT: (context.folder / PARAM).parent}, context.values["signature"])


def _has_int8_form(layer: Layer) -> bool:
    if layer.type == "Gemm":
        return (layer.number(4), layer.number(5)) == (0, 1)  # the second factor alone is constant
    if layer.type in _CONVOLUTIONS:
        return len(layer.inputs) == 1 and not float(layer.params.get(18, 0))  # its padding would not be rescaled
    return layer.type == "InnerProduct"


def _choose_scales(context: Context, layers: list[Layer]) -> dict[str, float]:
    """By the blob that each layer to quantize writes, what its input is multiplied by."""
    recipe = read_recipe(context.path("recipe"))
    kept = _kept_tensors(recipe, json.loads(context.path("prepared", GRAPH).read_text())["nodes"])
    results = [layer.outputs[0] for layer in layers if _has_int8_form(layer)]
    layers = [part for layer in layers for part in _unfused(layer)]
    chosen = [layer for layer in layers if _has_int8_form(layer)]
    found = _find_blobs(context, layers, chosen, Fingerprints(context, dataclasses.replace(recipe, float_writes=kept)))
    scales = {}
    for blob, layer in zip(results, chosen, strict=True):
        source, result = found[layer.inputs[0]], found[layer.outputs[0]]
        # A layer that cannot be told from those to keep in float stays there too.
        if source and not (result.from_float_layer if result else kept):
            scales[blob] = 127 / (max(-source.low, source.high) or 1)
    return scales


def _kept_tensors(recipe: Recipe, nodes: list[Json]) -> list[str]:
    kept = set(recipe.float_tensors)
    for node in nodes:
        if node["type"] in _FOLDED and not kept.isdisjoint(node["reads"]):
            kept.update(node["writes"])
    return sorted(kept)


def _unfused(layer: Layer) -> list[Layer]:
    """With its activation apart, a layer's result is that of its own ONNX node."""
    if layer.type == "Gemm" or not _has_int8_form(layer) or not (kind := layer.number(_ACTIVATION)):
        return [layer]
    raw, params = [f"{layer.outputs[0]}/raw"], dict(enumerate(layer.array(_ACTIVATION_PARAMS)))
    return [
        dataclasses.replace(layer, outputs=raw, params=layer.params | {_ACTIVATION: "0"}),
        Layer(_ACTIVATIONS[kind], f"{layer.name}/activation", raw, layer.outputs, params),
    ]


def _find_blobs(
    context: Context, layers: list[Layer], chosen: list[Layer], prints: Fingerprints
) -> dict[str, Found | None]:
    """Runs the float model, and looks up what the chosen layers read and write."""
    pads = {layer.outputs[0]: layer.inputs[0] for layer in layers if layer.type == "Padding"}
    wanted = {blob for layer in chosen for blob in (*layer.inputs, *layer.outputs)} | set(pads.values())
    probe = context.folder / "probe.param"
    probe.write_text(format_layers(layers), encoding="utf-8")
    os.symlink(context.path("model", BIN), probe.with_suffix(".bin"))
    sample = to_own(prints.sample, context.values["signature"]["inputs"])
    options = Options(winograd=False).model_dump()  # its kernels take longer to prepare than this one run
    try:
        adapter = NcnnAdapter(Setup(str(probe), list(sample), [], "cpu", "fp32", context.cores, options))
        found = {blob: prints.find(array) for blob, array in adapter.blobs(sample) if blob in wanted}
    except RunnerError as error:
        raise TaskError(str(error)) from None
    # pnnx takes uneven padding out of some layers, which gives a tensor that ONNX does not have.
    return {blob: each or found.get(pads.get(blob, "")) for blob, each in found.items()}


def _scale_wanted(blob: str, readers: dict[str, list[Layer]], scales: dict[str, float]) -> float | None:
    """The scale at which all that read a blob take it as int8, if there is one."""
    wanted: set[float | None] = set()
    for reader in readers[blob]:
        if reader.type == "Split":
            wanted.update(_scale_wanted(each, readers, scales) for each in reader.outputs)
        else:
            wanted.add(scales.get(reader.outputs[0]) if reader.type in _CONVOLUTIONS else None)
    return wanted.pop() if len(wanted) == 1 else None


def _quantize(layer: Layer, arrays: list[Stored], scale: float, following: float | None) -> list[bytes]:
    """Marks the layer, and returns its part of the .bin."""
    grouped = layer.type == "ConvolutionDepthWise"
    rows = layer.number(7, 1) if grouped else 1 if layer.type == "Gemm" else layer.number(0)
    weights = arrays[0].values.astype(np.float32, copy=False).reshape(rows, -1)
    peaks = np.maximum(weights.max(axis=1), -weights.min(axis=1))
    # ncnn divides by the product of two scales, so that of a dead channel must stay far from overflow.
    factors = (127 / np.maximum(peaks, np.float32(1e-12))).astype("<f4")
    integers = np.rint(weights * factors[:, None]).astype(np.int8).tobytes()
    layer.mark_int8((1 if grouped else 2) + (_WRITES_INT8 if following else 0))
    blob_scales = [] if layer.type == "Gemm" else [scale, following] if following else [scale]  # Gemm finds its own
    rest = [bytes(array.raw) for array in arrays[1:]]
    padding = bytes(-len(integers) % 4)
    return [INT8_TAG, integers, padding, *rest, factors.tobytes(), np.array(blob_scales, "<f4").tobytes()]
