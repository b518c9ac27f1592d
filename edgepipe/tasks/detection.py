"""Objects, each with a box, a class and a score."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from edgepipe.data.classes import shown_names
from edgepipe.data.coco import number_categories
from edgepipe.engine.task import Json
from edgepipe.errors import InputError, TaskError
from edgepipe.runner.tensors import Sample
from edgepipe.tasks.boxes import suppress, without_padding
from edgepipe.tasks.decoder import Decoder, Scores
from edgepipe.tasks.heads import find_head

if TYPE_CHECKING:
    from edgepipe.tasks.drawing import Canvas

_LEAST_FOR_MAP = 0.001  # as published figures have it
_MOST_CANDIDATES = 30_000


class Detection(Decoder):
    def settle(self, trusted: Sample) -> bool:
        with np.errstate(all="ignore"):
            head = self._head = find_head(self, trusted)
            boxes = without_padding(head.read(trusted)[0])
        self._names = shown_names(head.classes)
        if self.options["anchors"]:
            self._units = head.default_units
        return self.settle_units(head.boxes_name, boxes, head.default_units)

    def settled(self) -> Json:
        head, size = self._head, self.frame().size.tolist()
        found = {"names": self._names, "count": head.count, "units": self.units, "size": size}
        return super().settled() | head.settled() | found

    def _detect(self, sample: Sample, transform: Json, least: float, best_class_only: bool = False) -> list[Json]:
        """Best first, in the photo's pixels."""
        frame, limit = self.frame(transform), self.options["max_detections"]
        with np.errstate(all="ignore"):
            boxes, scores = self._head.read(sample)
            boxes = self.in_pixels(without_padding(boxes).reshape(-1, 2), transform).reshape(-1, 4)
        wanted = (scores >= least) & (boxes[:, 2:] > boxes[:, :2]).all(1, keepdims=True)
        if best_class_only:
            wanted &= scores.argmax(1)[:, None] == np.arange(scores.shape[1])
        rows, classes = np.nonzero(wanted)
        order = np.argsort(-scores[rows, classes], kind="stable")[:_MOST_CANDIDATES]
        if self._head.needs_suppression:
            order = order[suppress(boxes[rows[order]], classes[order], self.options["nms_iou"], limit)]
        rows, classes = rows[order[:limit]], classes[order[:limit]]
        # Sorted, since a mirrored crop swaps left and right.
        corners = np.sort(frame.to_photo(boxes[rows].reshape(-1, 2, 2)), 1).clip(0, frame.photo)
        return [
            {"index": index, "score": scores[row, index], "box": box.ravel().tolist()}
            for row, index, box in zip(rows, classes.tolist(), corners, strict=True)
            if (box[1] > box[0]).all()
        ]

    def answer(self, sample: Sample, transform: Json) -> Json:
        if spoilt := [name for name, array in sample.items() if np.isnan(array).any()]:
            raise TaskError(f"{spoilt[0]} holds NaN")
        found = self._detect(sample, transform, self.options["min_score"], best_class_only=True)
        names = self._names or None
        return {"detections": [each | {"name": names and names[each["index"]]} for each in found]}

    def draw(self, canvas: "Canvas", answer: Json) -> None:
        canvas.boxes(answer["detections"])

    def align(self, labels: list[Json], transforms: list[Json], notes: list[str]) -> list[Json]:
        objects = [each for label in labels for each in label["objects"]]
        if all(each["crowd"] for each in objects):
            raise InputError("no evaluation photo has an object in it; add some that do")
        used = {each["category"] for each in objects}
        numbers = number_categories(
            labels[0]["categories"], used, self._head.classes, self._head.count, self.label_offset, notes
        )
        return [
            [
                {"index": numbers[each["category"]], "box": each["box"], "crowd": each["crowd"]}
                for each in label["objects"]
            ]
            for label in labels
        ]

    def score(self, labelled: Iterable[tuple[Sample, Json, Json]]) -> Scores:
        from edgepipe.tasks.precision import average_precision

        pairs = [(label, self._detect(sample, transform, _LEAST_FOR_MAP)) for sample, transform, label in labelled]
        scores = average_precision([label for label, _ in pairs], [found for _, found in pairs])
        return dict(zip(("map", "map50"), scores or (), strict=False))

    def compare(self, paired: Iterable[tuple[Sample, Json, Sample]]) -> Scores:
        """Each side is the truth in turn, so that invented objects count as much as lost ones.

        An object is still found at half of `min_score`, so that one on the threshold is no miss.
        """
        from edgepipe.tasks.precision import average_precision

        least, ours, theirs = self.options["min_score"], [], []
        for sample, transform, reference in paired:
            ours.append(self._detect(sample, transform, least / 2))
            theirs.append(self._detect(reference, transform, least / 2))
        both_ways = []
        for truth, found in ((theirs, ours), (ours, theirs)):
            sure = [[each for each in objects if each["score"] >= least] for objects in truth]
            if scores := average_precision(sure, found, self.options["max_detections"]):
                both_ways.append(scores)
        return dict(zip(("map_vs_float", "map50_vs_float"), map(min, zip(*both_ways, strict=True)), strict=False))
