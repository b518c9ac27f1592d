"""Mistakes in preprocessing. The reference shares them, so no gate can see them."""

import json
import math
from collections.abc import Callable, Iterator

import numpy as np
import onnxruntime

from edgepipe.data.inputs import shared_preprocess
from edgepipe.data.kinds import IMAGES
from edgepipe.diagnosis.taps import spread_over
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import Json
from edgepipe.models.plugins import plugins_beside
from edgepipe.models.sessions import host_options
from edgepipe.runner.tensors import Array, Sample

_MOST_SAMPLES = 100
_LARGEST, _NARROWEST = 1000, 0.05  # of a photo's values, as any network is trained on them
_USUAL: dict[str, Json] = {
    "mean: 0, std: 1": (0, 1),
    "mean: 0, std: 255": (0, 255),
    "mean: 127.5, std: 127.5": (127.5, 127.5),
    "mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]": (
        [123.675, 116.28, 103.53],
        [58.395, 57.12, 57.375],
    ),
}


def check(context: Context) -> Made:
    """The value is None where no input is a photo in floats."""
    numbered = spread_over(context, _MOST_SAMPLES)
    samples, findings = list(numbered.values()), list[str]()
    photos = [
        name
        for name, each in samples[0].items()
        if each.dtype.kind == "f" and each.ndim == 4 and {1, 3} & {*each.shape[1::2]}
    ]
    for name in photos:
        own = context.params["inputs"].get(name, {}).get("preprocess")
        settings = (own or shared_preprocess(context)) if context.values["kind"] == IMAGES else None
        findings += _scales(name, settings) if settings else ()
        low, high = min(each[name].min() for each in samples), max(each[name].max() for each in samples)
        if max(-low, high) > _LARGEST or high - low < _NARROWEST:
            findings.append(f"{name} runs from {low:.4g} to {high:.4g}, which is absurd for a photo")
        if settings and "labels" in context.inputs:
            findings += _better_ways(context, name, settings, numbered)
    return Made(value=findings if photos else None)


def _scales(name: str, settings: Json) -> Iterator[str]:
    """The manifest itself refuses a mean or a std below 1."""
    if max(settings["mean"]) == 1:
        yield f"{name}: a mean of 1 is on the wrong scale: it is subtracted from pixels of 0 to 255"


def _better_ways(context: Context, name: str, settings: Json, samples: dict[int, Sample]) -> Iterator[str]:
    labels = json.loads(context.path("labels").read_text())
    if not labels["are_classes"]:
        return
    model_file = context.readable("model", "model/model.onnx")
    options = host_options(plugins_beside(model_file), context.cores)
    session = onnxruntime.InferenceSession(model_file, options, providers=["CPUExecutionProvider"])
    shape = samples[0][name].shape
    stated = context.params["inputs"].get(name, {}).get("layout") or ("nchw" if shape[1] in (1, 3) else "nhwc")
    axis = 1 if stated.lower() == "nchw" else 3

    def along(values: Json) -> Array:
        return np.expand_dims(np.array(values, np.float32).reshape(-1), [each for each in range(4) if each != axis])

    def hits(change: Callable[[Array], Array], mean: Json, std: Json) -> Array:
        found = []
        for number, sample in samples.items():
            pixels = sample[name] * along(settings["std"]) + along(settings["mean"])
            (scores,) = session.run(
                [context.values["classifier"]], sample | {name: (change(pixels) - along(mean)) / along(std)}
            )
            found.append(np.atleast_2d(scores.squeeze())[0].argmax() == labels["labels"][number])
        return np.array(found)

    def as_they_are(pixels: Array) -> Array:
        return pixels

    ways = {words: (as_they_are, *both) for words, both in _USUAL.items() if np.size(both[0]) <= shape[axis]}
    if shape[axis] == 3:
        other = "rgb" if settings["color"] == "bgr" else "bgr"
        ways[f"color: {other}"] = (lambda pixels: np.flip(pixels, axis), settings["mean"], settings["std"])
    now = hits(as_they_are, settings["mean"], settings["std"])
    words, best = max(((words, hits(*way)) for words, way in ways.items()), key=lambda each: each[1].sum())
    won, lost = int((best & ~now).sum()), int((now & ~best).sum())
    if won - lost > 2 * math.sqrt(won + lost):  # more than chance, by a sign test
        swapped = "its channels seem swapped: " * words.startswith("color")
        gain = f"from {now.mean():.0%} to {best.mean():.0%} on {len(now)} samples"
        yield f"{name}: {swapped}with `{words}`, top-1 rises {gain}"
