"""A model that also gives what each of its layers writes, and how far a variant's layers are from the reference's."""

import collections
import dataclasses

import numpy as np
import onnx

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.models.graph import describe_tensor
from edgepipe.quantize.outline import WEIGHTED, Outline
from edgepipe.results.likeness import Likeness
from edgepipe.results.similarity import Comparison
from edgepipe.runner.tensors import Sample, read_samples, write_samples

_SAMPLES = 4  # every layer's tensor comes back from the device for each
_MOST_TAPS = 400


def spread_over(context: Context, most: int) -> dict[int, Sample]:
    """By their numbers. Neighbours are often of one class, or crops of one photo."""
    wanted = set(np.linspace(0, context.values["count"] - 1, most, dtype=int).tolist())
    return {number: each for number, each in enumerate(read_samples(context.path("samples"))) if number in wanted}


def few_samples(context: Context) -> Made:
    target = context.folder / "samples.bin"
    write_samples(target, spread_over(context, _SAMPLES).values())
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
        before = sorted({each for name in layer.reads for each in sources.get(name, ())})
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
        rise = found.error - max((tapped[name].error for name in layer["after"]), default=0)
        measures = {"cosine": found.cosine, "error": found.error, "rise": rise, "fault": found.fault}
        rows.append({key: layer[key] for key in ("name", "type", "tensor")} | measures)
    outputs = {name: dataclasses.asdict(each) for name, each in untapped.items()}
    # A runtime may fuse or quantize a layer in another way once that is an output.
    return Made(
        value={"layers": rows, "outputs": outputs, "error_with_taps": max(tapped[name].error for name in outputs)}
    )


def _likeness(context: Context, name: str) -> dict[str, Likeness]:
    comparisons: dict[str, Comparison] = collections.defaultdict(Comparison)
    for expected, got in zip(read_samples(context.path("reference")), read_samples(context.path(name)), strict=True):
        for tensor, array in got.items():
            comparisons[tensor].add(expected[tensor], array)
    return {tensor: each.likeness() for tensor, each in comparisons.items()}
