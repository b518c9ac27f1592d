"""Scores outputs against labels: the task's own metrics, and the user's functions."""

import json
import math
import numbers
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from edgepipe.data.user_code import load_function
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError
from edgepipe.results.offsets import find_offset
from edgepipe.runner.tensors import Sample, map_samples, read_samples
from edgepipe.tasks.classification import Classification
from edgepipe.tasks.decoder import Decoder, open_decoder, read_outputs, read_transforms

T = TypeVar("T")


def align_labels(context: Context) -> Made:
    """Writes the labels as the user's metrics get them, and as `truth` those that the task scores, by sample."""
    found, crops = json.loads(context.path("labels").read_text()), context.params["crops"]
    decoder = open_decoder(context, "reference")
    labels = [label for label in found["numbers"] or found["text"] or [] for _ in range(crops)]
    notes: list[str] = []
    offset, truth = None, None
    if found.get("places"):
        places = _align_places(decoder, found["places"], read_transforms(context)[::crops], notes)
        labels = [label for label in places for _ in range(crops)]
        # A crop cuts objects away, and a mirror swaps the left eye for the right.
        truth = [None if number % crops else label for number, label in enumerate(labels)]
        notes += ["evaluation: labels are scored on each whole photo, and not on its crops"] * (crops > 1)
    elif found["numbers"]:
        assert isinstance(decoder, Classification)
        predicted, outputs = [], 0
        for scores in map(decoder.class_scores, read_samples(context.path("reference"))):
            predicted.append(int(scores.argmax()))
            outputs = scores.size
        as_text = np.repeat(found.get("in_text_order") or found["numbers"], crops).tolist()
        if np.equal(as_text, predicted).sum() > max(2 * np.equal(labels, predicted).sum(), len(labels) / 2):
            labels = as_text
            notes.append("evaluation: the model counts the sub-folders in text order, with 10 before 2")
        try:
            offset = _offset(decoder.label_offset, labels, predicted, outputs, found)
        except InputError as error:
            if not found["from_folders"]:
                raise InputError(f"evaluation.labels: {error}; check `model.classes` and `label_offset`") from None
            notes.append(f"evaluation: the sub-folders are not taken as labels: {error}")
            labels = [label for label in found["text"] for _ in range(crops)]
        else:
            decoder.check_offset(offset, found["text"])
            labels = truth = [label + offset for label in labels]
            if offset and decoder.label_offset is None:
                notes.append(f"evaluation: labels are shifted by {offset:+} to match the model; see `label_offset`")
            if np.mean(np.equal(labels, predicted)) < min(0.1, 2 / outputs + 0.02):
                notes.append("evaluation: the model misses nearly every label; check them and `preprocess`")
    target = context.folder / "labels.json"
    given = found.get("document", labels or None)
    target.write_text(json.dumps({"labels": given, "are_classes": offset is not None, "truth": truth}))
    return Made({OUT: target}, {"notes": notes, "offset": offset})


def _align_places(decoder: Decoder, places: list[Json], transforms: list[Json], notes: list[str]) -> list[Json]:
    try:
        for label, transform in zip(places, transforms, strict=True):
            stated, actual = label.get("size", [None]), decoder.frame(transform).photo.tolist()
            if all(stated) and stated != actual:
                raise InputError(
                    "{} was labelled at {:g}x{:g}, but is {}x{} when upright; ".format(
                        transform["file"], *stated, *actual
                    )
                    + "use the photos that were labelled"
                )
        return decoder.align(places, transforms, notes)
    except InputError as error:
        raise InputError(f"evaluation.labels: {error}") from None


def _offset(stated: int | None, labels: list[int], predicted: list[int], outputs: int, found: Json) -> int:
    if stated is None:
        return find_offset(labels, predicted, outputs, found["class_count"])
    if min(labels) + stated < 0 or max(labels) + stated >= outputs:
        raise InputError(
            f"the labels run from {min(labels) + stated} to {max(labels) + stated}, past the model's {outputs} outputs"
        )
    return stated


def score(context: Context) -> Made:
    found = json.loads(context.path("labels").read_text()) if "labels" in context.inputs else {}
    decoder = open_decoder(context, "reference" if "reference" in context.inputs else "outputs")
    transforms, scores = read_transforms(context), dict[str, float]()

    def beside(others: Iterable[T]) -> Iterator[tuple[Sample, Json, T]]:
        return zip(read_outputs(context), transforms, others, strict=True)

    if found.get("truth"):
        scores |= decoder.score(each for each in beside(found["truth"]) if each[2] is not None)
    if "reference" in context.inputs:
        scores |= decoder.compare(beside(read_samples(context.path("reference"))))
    for position, (metric, function_name) in enumerate(context.params["functions"]):
        function = load_function(context, f"function-{position}", function_name)
        # Read anew for each function, since one may change what it is given.
        labels = json.loads(context.path("labels").read_text())["labels"] if found else None
        value = function(map_samples(context.path("outputs")), labels, read_transforms(context))
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise InputError(
                f"metrics.{metric}: {function_name} returned {value!r:.60}; it must return one finite number"
            )
        scores[metric] = float(value)
    return Made(value=scores)
