"""One score for each class."""

import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from edgepipe.data.classes import assumed_order, find_classes, output_names
from edgepipe.engine.task import Json
from edgepipe.errors import InputError, TaskError
from edgepipe.runner.tensors import Array, Sample
from edgepipe.tasks.decoder import Decoder, Scores, activated, softmax

if TYPE_CHECKING:
    from edgepipe.tasks.drawing import Canvas

_TOP = 5
_ROUNDING = 0.005  # a step of an 8-bit probability


def _are_shares(scores: Array) -> bool:
    return not ((scores < -_ROUNDING) | (scores > 1 + _ROUNDING)).any()


def probabilities(scores: Array) -> Array:
    """Scores that all lie from 0 to 1 are probabilities already."""
    return scores if _are_shares(scores) else softmax(scores)


class Classification(Decoder):
    def settle(self, trusted: Sample) -> bool:
        self._output = self.options["output"] or next(iter(trusted))
        self._trusted = trusted
        known = self.options["activation"] or self._activations.get(self._output)
        self._activation = known or ("none" if _are_shares(trusted[self._output]) else "softmax")
        self._is_sure = bool(known) or self._activation == "softmax"
        return self._is_sure

    def assumptions(self) -> list[str]:
        scores = self.class_scores(self._trusted)
        notes = [assumed_order(self.classes, scores.size, self.label_offset)] if self._names and self.classes else []
        if not (self._is_sure or math.isclose(scores.sum(), 1, abs_tol=0.05)):
            notes.append(
                f"the scores in {self._output} lie from 0 to 1 for these samples, so they are taken as probabilities; "
                "`model.task.activation` states it"
            )
        return list(filter(None, notes))

    @functools.cached_property
    def _names(self) -> list[str]:
        """Only when they are asked for, since scoring needs none."""
        count = self.class_scores(self._trusted).size
        return output_names(self.classes, count, self.label_offset) if self.classes else []

    def settled(self) -> Json:
        return super().settled() | {"output": self._output, "activation": self._activation, "names": self._names}

    def check_offset(self, offset: int, labels: list[str]) -> None:
        """Scoring may find the extra class last. `predict` and `export` read no labels, so they must be told."""
        if self.classes and self.label_offset is None and None not in find_classes(labels, self.classes):
            outputs = self.class_scores(self._trusted).size
            if offset == 0 and outputs != len(self.classes):
                raise InputError(
                    f"model.classes names {len(self.classes)} classes and the model has {outputs} outputs. By the "
                    "labels the extra one is the last, where custom has it first; set `evaluation.label_offset: 0`"
                )

    def class_scores(self, sample: Sample) -> Array:
        output = sample[self._output]
        scores = output.squeeze()
        if self.first_of_batch(output).size == 1:
            raise InputError(
                f"{self._output} is a single score, and classification needs one for each class; use `model.task: raw` "
                "with `metrics` of your own, or export the model with two scores"
            )
        if scores.ndim not in (1, 2) or (scores.ndim == 2 and output.shape[0] == 1):
            raise InputError(
                f"{self._output} has shape {list(output.shape)}, not one score per class; set `model.task.output`"
            )
        return np.asarray(np.atleast_2d(scores)[0], np.float64)  # a fixed batch holds one sample several times

    def answer(self, sample: Sample, transform: Json) -> Json:
        scores = self.class_scores(sample)
        shares = activated(scores, self._activation)
        if not np.isfinite(shares).all():
            raise TaskError(f"{self._output} holds NaN or infinity")
        top = np.argsort(-scores, kind="stable")[:_TOP].tolist()
        names = self._names or None
        return {"classes": [{"index": index, "name": names and names[index], "score": shares[index]} for index in top]}

    def draw(self, canvas: "Canvas", answer: Json) -> None:
        canvas.caption(answer["classes"])

    def score(self, labelled: Iterable[tuple[Sample, Json, Json]]) -> Scores:
        ranks = np.array([_rank(self.class_scores(sample), label) for sample, _, label in labelled])
        return {"top1": float(np.mean(ranks < 1)), "top5": float(np.mean(ranks < _TOP))}


def _rank(scores: Array, label: int) -> float:
    """Ties go to the first class, as in argmax. Otherwise a constant output would be right every time."""
    if np.isnan(scores).any():
        return math.inf
    return int((scores > scores[label]).sum() + (scores[:label] == scores[label]).sum())
