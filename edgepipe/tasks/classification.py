"""One score for each class."""

import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from edgepipe.data.classes import output_names
from edgepipe.engine.task import Json
from edgepipe.errors import InputError, TaskError
from edgepipe.runner.tensors import Array, Sample
from edgepipe.tasks.decoder import Decoder, Scores, softmax

if TYPE_CHECKING:
    from edgepipe.tasks.drawing import Canvas

_TOP = 5


def probabilities(scores: Array) -> Array:
    """Scores that all lie from 0 to 1 are probabilities already."""
    return scores if scores.min() >= 0 and scores.max() <= 1 else softmax(scores)


class Classification(Decoder):
    def settle(self, trusted: Sample) -> None:
        self._output = self.options["output"] or next(iter(trusted))
        self._trusted = trusted

    @functools.cached_property
    def _names(self) -> list[str]:
        """Only when they are asked for, since scoring needs none."""
        count = self.class_scores(self._trusted).size
        return output_names(self.classes, count, self.label_offset) if self.classes else []

    def settled(self) -> Json:
        return super().settled() | {"output": self._output, "names": self._names}

    def class_scores(self, sample: Sample) -> Array:
        output = sample[self._output]
        scores = output.squeeze()
        if scores.ndim not in (1, 2) or (scores.ndim == 2 and output.shape[0] == 1):
            raise InputError(
                f"{self._output} has shape {list(output.shape)}, not one score per class; set `model.task.output`"
            )
        return np.asarray(np.atleast_2d(scores)[0], np.float64)  # a fixed batch holds one sample several times

    def answer(self, sample: Sample, transform: Json) -> Json:
        scores = self.class_scores(sample)
        shares = probabilities(scores)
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
