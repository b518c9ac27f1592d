"""A model that also gives what each of its layers writes, and how far a variant's layers are from the reference's."""

import collections
import itertools
import math

import numpy as np
import onnx

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.models.graph import describe_tensor
from edgepipe.quantize.outline import WEIGHTED, Outline
from edgepipe.results.moments import cosine
from edgepipe.runner.tensors import Array, read_samples, write_samples

_SAMPLES = 4  # every layer's tensor comes back from the device for each
_MOST_TAPS = 400


def first_samples(context: Context) -> Made:
    target = context.folder / "samples.bin"
    write_samples(target, itertools.islice(read_samples(context.path("samples")), _SAMPLES))
    return Made({OUT: target})


def tap(context: Context) -> Made:
    """The value is its signature, and its `layers` in order."""
    folder = context.copy("model")
    graph, extra = onnx.load(folder / "model.onnx", load_external_data=False).graph, onnx.ModelProto()
    outline, own = Outline(graph), {each.name for each in graph.output}
    layers: list[Json] = []
    sources: dict[str, list[str]] = {each.name: [] for each in graph.input}  # the nearest taps at or before each
    for layer in outline.layers:
        # A layer and its fused activation are one to the runtimes, and a tap between them would part them.
        names = [last for name in layer.writes if (last := outline.past_activations(name)) not in sources]
        before = [each for name in layer.reads for each in sources.get(name, ())]
        is_wanted = len(outline.layers) <= _MOST_TAPS or layer.type in WEIGHTED
        for name in names:
            is_tapped = name in own or (is_wanted and name in outline.floats and outline.shape(name) is not None)
            sources[name] = [name] if is_tapped else before
            layers += [{"name": layer.name, "type": layer.type, "tensor": name, "after": before}] * is_tapped
    tapped = {each["tensor"] for each in layers} - own
    extra.graph.output.extend(each for each in graph.value_info if each.name in tapped)
    with open(folder / "model.onnx", "ab") as file:
        file.write(extra.SerializeToString())
    outputs = [*map(describe_tensor, graph.output), *map(describe_tensor, extra.graph.output)]
    return Made({OUT: folder}, {"inputs": [*map(describe_tensor, graph.input)], "outputs": outputs, "layers": layers})


def compare_layers(context: Context) -> Made:
    """Each layer's `cosine` and relative `error`, and the `rise` of that over the errors of what it reads."""
    tapped, untapped = (_likeness(context, name) for name in ("outputs", "untapped"))
    rows = []
    for layer in context.values["layers"]:
        found = tapped[layer["tensor"]]
        rise = found["error"] - max((tapped[name]["error"] for name in layer["after"]), default=0)
        rows.append({key: layer[key] for key in ("name", "type", "tensor")} | found | {"rise": rise})
    # A runtime may fuse or quantize a layer in another way once that is an output.
    errors = [max(side[name]["error"] for name in untapped) for side in (tapped, untapped)]
    return Made(value={"layers": rows, "error_with_taps": errors[0], "error_without_taps": errors[1]})


def _likeness(context: Context, name: str) -> dict[str, dict[str, float]]:
    sums: dict[str, Array] = collections.defaultdict(lambda: np.zeros(3))
    for expected, got in zip(read_samples(context.path("reference")), read_samples(context.path(name)), strict=True):
        for tensor in got:
            right, found = (each[tensor].astype(np.float64).reshape(-1) for each in (expected, got))
            finite = np.isfinite(right)
            is_whole = right.shape == found.shape and np.isfinite(found[finite]).all()
            right, found = right[finite], found[finite] if is_whole else np.zeros(finite.sum())
            sums[tensor] += right @ found, right @ right, found @ found
    return {tensor: _measures(*each.tolist()) for tensor, each in sums.items()}


def _measures(both: float, right: float, found: float) -> dict[str, float]:
    error = math.sqrt(max(0, right + found - 2 * both) / right) if right else float(found > 0)
    return {"cosine": cosine(both, right, found), "error": error}
