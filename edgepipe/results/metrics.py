"""Scores outputs against labels: top-1, top-5 and the user's own functions."""

import json
import math
import numbers

import numpy as np

from edgepipe.data.user_code import load_function
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError
from edgepipe.results.offsets import find_offset
from edgepipe.runner.tensors import Array, map_samples, read_samples


def align_labels(context: Context) -> Made:
    """Writes a label for each sample, as the model numbers its classes."""
    found = json.loads(context.path("labels").read_text())
    name, crops = context.values["classifier"], context.params["crops"]
    labels = [label for label in found["numbers"] or found["text"] or [] for _ in range(crops)]
    notes, offset = [], None
    if found["numbers"]:
        predicted, outputs = [], 0
        for sample in read_samples(context.path("reference")):
            scores = _class_scores(name, sample[name])
            predicted.append(int(scores.argmax()))
            outputs = scores.size
        as_text = np.repeat(found.get("in_text_order") or found["numbers"], crops).tolist()
        if np.equal(as_text, predicted).sum() > max(2 * np.equal(labels, predicted).sum(), len(labels) / 2):
            labels = as_text
            notes.append("evaluation: the model counts the sub-folders in text order, with 10 before 2")
        try:
            offset = _offset(context.params["offset"], labels, predicted, outputs, found)
        except InputError as error:
            if not found["from_folders"]:
                raise InputError(f"evaluation.labels: {error}; check `model.classes` and `label_offset`") from None
            notes.append(f"evaluation: the sub-folders are not taken as labels: {error}")
            labels = [label for label in found["text"] for _ in range(crops)]
        else:
            labels = [label + offset for label in labels]
            if offset and context.params["offset"] is None:
                notes.append(f"evaluation: labels are shifted by {offset:+} to match the model; see `label_offset`")
            if np.mean(np.equal(labels, predicted)) < min(0.1, 2 / outputs + 0.02):
                notes.append("evaluation: the model misses nearly every label; check them and `preprocess`")
    target = context.folder / "labels.json"
    target.write_text(json.dumps({"labels": found.get("document", labels or None), "are_classes": offset is not None}))
    return Made({OUT: target}, {"notes": notes, "offset": offset})


def _offset(stated: int | None, labels: list[int], predicted: list[int], outputs: int, found: Json) -> int:
    if stated is None:
        return find_offset(labels, predicted, outputs, found["class_count"])
    if min(labels) + stated < 0 or max(labels) + stated >= outputs:
        raise InputError(
            f"the labels run from {min(labels) + stated} to {max(labels) + stated}, past the model's {outputs} outputs"
        )
    return stated


def _class_scores(name: str, output: Array) -> Array:
    scores = output.squeeze()
    if scores.ndim not in (1, 2) or (scores.ndim == 2 and output.shape[0] == 1):
        raise InputError(f"{name} has shape {list(output.shape)}, not one score per class; set `model.task.output`")
    return np.asarray(np.atleast_2d(scores)[0])  # a fixed batch holds one sample several times


def score(context: Context) -> Made:
    found = json.loads(context.path("labels").read_text()) if "labels" in context.inputs else {}
    scores: dict[str, float] = {}
    if found.get("are_classes"):
        name = context.values["classifier"]
        samples = zip(read_samples(context.path("outputs")), found["labels"], strict=True)
        ranks = np.array([_rank(_class_scores(name, sample[name]), label) for sample, label in samples])
        scores = {"top1": float(np.mean(ranks < 1)), "top5": float(np.mean(ranks < 5))}
    for position, (metric, function_name) in enumerate(context.params["functions"]):
        function = load_function(context, f"function-{position}", function_name)
        # Read anew for each function, since one may change what it is given.
        labels = json.loads(context.path("labels").read_text())["labels"] if found else None
        value = function(
            map_samples(context.path("outputs")), labels, json.loads(context.path("transforms").read_text())
        )
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise InputError(
                f"metrics.{metric}: {function_name} returned {value!r:.60}; it must return one finite number"
            )
        scores[metric] = float(value)
    return Made(value=scores)


def _rank(scores: Array, label: int) -> float:
    """Ties go to the first class, as in argmax. Otherwise a constant output would be right every time."""
    if np.isnan(scores).any():
        return math.inf
    return int((scores > scores[label]).sum() + (scores[:label] == scores[label]).sum())
