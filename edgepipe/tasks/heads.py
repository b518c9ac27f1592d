"""Reads a detector's outputs, in any of the known styles, as boxes with a score for each class."""

from abc import ABC, abstractmethod

import numpy as np

from edgepipe.engine.task import Json
from edgepipe.errors import InputError
from edgepipe.runner.tensors import Array, Sample
from edgepipe.tasks.boxes import anchor_grid, from_anchors, to_corners
from edgepipe.tasks.decoder import Decoder, activated, listed

_LEADING = {"yolov8": 4, "yolov5": 5}  # the columns before the classes
_STYLES = "yolov5 (with objectness), yolov8 or yolov10 (corners, score and class)"
_ROUNDING = 0.02  # of an int8 probability
_MOST_CLASSES = 10_000
_OBJECTS = {"first": slice(1, None), "last": slice(-1), "none": slice(None)}  # by where the background is


class Head(ABC):
    boxes_name: str  # of the output that holds them
    default_units: str
    count: int | None  # of classes, without a background; class numbers do not show it
    needs_suppression = True

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._options = decoder, decoder.options
        self.classes = decoder.classes or []
        self.count = len(self.classes) or None

    @abstractmethod
    def read(self, sample: Sample) -> tuple[Array, Array]:
        """Corners in the model's units, and a row of scores for each."""

    @abstractmethod
    def settled(self) -> Json:
        """What it found of the outputs."""

    def _rows(self, sample: Sample, name: str) -> Array:
        output = sample[name]
        rows = self._decoder.first_of_batch(output) if output.ndim > 2 else np.atleast_2d(output).astype(np.float64)
        if rows.ndim == 3 and 1 in rows.shape[:2]:
            rows = rows.squeeze(rows.shape.index(1))
        if rows.ndim != 2:
            raise InputError(
                f"{name} has shape {list(output.shape)}, not a row for each box; export the model with its boxes "
                "decoded, or use `metrics` of your own"
            )
        return rows

    def _activated(self, scores: Array) -> Array:
        return activated(scores, self._options["activation"])

    def _by_class(self, scores: Array, numbers: Array) -> Array:
        """From a column of scores and one of class numbers. A number that is no class scores nothing."""
        count = self.count or min(_MOST_CLASSES, np.nan_to_num(numbers).max(initial=0) + 1)
        return np.asarray(scores * (np.rint(numbers) == np.arange(count)))

    def _check_numbers(self, what: str, numbers: Array) -> None:
        if stray := set(numbers.ravel().tolist()) - set(range(self.count or _MOST_CLASSES)):
            raise InputError(
                f"{what} holds {min(stray):.4g}, which is no class; check `model.task` and `model.classes`"
            )

    def _check_scores(self, name: str, scores: Array) -> None:
        if (scores < -_ROUNDING).any() or (scores > 1 + _ROUNDING).any():
            raise InputError(
                f"the scores in {name} run from {np.nanmin(scores):.3g} to {np.nanmax(scores):.3g}, not from 0 to 1; "
                "check `model.task.style`, or for logits set its `activation`"
            )


def find_head(decoder: Decoder, trusted: Sample) -> Head:
    options = decoder.options
    is_split = options["boxes"] or options["scores"] or options["anchors"] or options["style"] == "boxes_scores"
    is_yolo = not is_split and (options["style"] or options["output"] or len(trusted) == 1)
    return (Yolo if is_yolo else BoxesAndScores)(decoder, trusted)


class Yolo(Head):
    default_units = "pixels"

    def __init__(self, decoder: Decoder, trusted: Sample) -> None:
        super().__init__(decoder)
        self.boxes_name = decoder.output_in(trusted, "the boxes")
        self._style, self._transposed = self._find_style(self._rows(trusted, self.boxes_name).shape)
        rows = self._table(trusted)
        self._width = rows.shape[1]
        if self._style in _LEADING:
            self.count = self._width - _LEADING[self._style]
        else:
            self.needs_suppression = False
            self._check_numbers(f"the last column of {self.boxes_name}", rows[:, 5])
        self._check_scores(self.boxes_name, self._activated(rows[:, 4:] if self._style in _LEADING else rows[:, 4:5]))

    def _find_style(self, shape: tuple[int, ...]) -> tuple[str, bool]:
        """Also whether the boxes run along the last axis."""
        stated = self._options["style"]

        def fits(style: str, transposed: bool) -> bool:
            width = shape[not transposed]
            if style not in _LEADING:
                return width == 6 and not transposed
            if style == "yolov5" and transposed and not stated:  # it is not exported that way round
                return False
            return width == _LEADING[style] + self.count if self.count else width > _LEADING[style]

        for transposed in self._ways_round(shape):
            styles = [each for each in ([stated] if stated else [*_LEADING, "yolov10"]) if fits(each, transposed)]
            if len(styles) == 1:
                return styles[0], transposed
            if styles:
                break
        classes = f" and the {self.count} names in `model.classes`" * bool(self.count)
        raise InputError(
            f"{self.boxes_name} is {list(shape)}; set `model.task.style` to what fits that{classes}: {_STYLES}"
        )

    def _ways_round(self, shape: tuple[int, ...]) -> tuple[bool, ...]:
        """Whether the boxes may run along the last axis, the likelier first. An axis that varies counts boxes."""
        declared = [None, None, *(self._decoder.shapes[self.boxes_name] or ())]
        rows_fixed, columns_fixed = (isinstance(size, int) for size in declared[-2:])
        if rows_fixed != columns_fixed and len(declared) > 3:
            return (rows_fixed,)
        if not columns_fixed and shape[1] == 6:  # as suppression leaves them, however few
            return (False,)
        return shape[0] < shape[1], shape[0] >= shape[1]  # there are more boxes than classes

    def settled(self) -> Json:
        return {"style": self._style, "output": self.boxes_name, "transposed": self._transposed, "width": self._width}

    def _table(self, sample: Sample) -> Array:
        rows = self._rows(sample, self.boxes_name)
        return rows.T if self._transposed else rows

    def read(self, sample: Sample) -> tuple[Array, Array]:
        rows = self._table(sample)
        if self._style == "yolov10":
            return rows[:, :4], self._by_class(self._activated(rows[:, 4:5]), rows[:, 5:])
        scores = self._activated(rows[:, 4:])
        return to_corners(rows[:, :4], "cxcywh"), scores[:, :1] * scores[:, 1:] if self._style == "yolov5" else scores


class BoxesAndScores(Head):
    default_units = "fraction"

    def __init__(self, decoder: Decoder, trusted: Sample) -> None:
        super().__init__(decoder)
        self.boxes_name, self._scores = self._names(trusted)
        boxes, scores = self._rows(trusted, self.boxes_name), self._activated(self._beside_boxes(trusted, self._scores))
        if boxes.shape != (len(scores), 4):
            raise InputError(
                f"the model gives {listed(trusted)}; `model.task.boxes` must name [boxes, 4], and its `scores` "
                "[boxes, classes]"
            )
        self._check_scores(self._scores, scores)
        self._settle_classes(trusted, scores)
        if anchors := self._options["anchors"]:
            self._grid = anchor_grid(anchors, decoder.frame().size)
            if len(self._grid) != len(boxes):
                raise InputError(f"model.task.anchors makes {len(self._grid)} boxes, but the model gives {len(boxes)}")
            return
        corners = to_corners(boxes, self._options["box"])
        if (corners[:, 2:] < corners[:, :2]).any(1).sum() > len(boxes) / 10:
            raise InputError(
                f"many boxes in {self.boxes_name} end before they start. Set `model.task.box`; or for offsets its "
                "`anchors`, as in `anchors: ultraface`"
            )

    def settled(self) -> Json:
        return {
            "style": "boxes_scores",
            "boxes": self.boxes_name,
            "scores": self._scores,
            "background": self._background,
        }

    def _names(self, trusted: Sample) -> tuple[str, str]:
        boxes, scores = self._options["boxes"], self._options["scores"]
        fours = [name for name, each in trusted.items() if each.shape[-1:] == (4,) and name != scores]
        boxes = boxes or (fours[0] if len(fours) == 1 else None)
        others = [name for name in trusted if name not in (boxes, self._options["class_ids"])]
        if not (boxes and (scores or len(others) == 1)):
            raise InputError(f"the model gives {listed(trusted)}; under `model.task`, name its `boxes` and `scores`")
        return boxes, scores or others[0]

    def _beside_boxes(self, sample: Sample, name: str) -> Array:
        rows = self._rows(sample, name)
        return rows if len(rows) == len(self._rows(sample, self.boxes_name)) else rows.T

    def _settle_classes(self, trusted: Sample, scores: Array) -> None:
        columns, self._background = scores.shape[1], "none"
        if numbers := self._options["class_ids"]:
            if columns != 1 or trusted[numbers].size != trusted[self._scores].size:
                raise InputError(
                    f"the model gives {listed(trusted)}; `class_ids` needs one class and one score for each box"
                )
            self._check_numbers(numbers, trusted[numbers])
            return
        twins = [
            name for name, each in trusted.items() if each.shape == trusted[self._scores].shape and name != self._scores
        ]
        if columns == 1 and twins and self.count != 1:
            raise InputError(
                f"{self._scores} has one score for each box. If {twins[0]} has their classes, name it as "
                "`model.task.class_ids`; if there is only one class, name that in `model.classes`"
            )
        self._background = self._options["background"] or self._find_background(scores)
        self.count = scores[:, _OBJECTS[self._background]].shape[1]
        if len(self.classes) == columns:
            self.classes = self.classes[_OBJECTS[self._background]]
        if not self.count or len(self.classes) not in (0, self.count):
            raise InputError(
                f"{self._scores} has {self.count} classes{' and a background' * (self.count < columns)}; "
                "check `model.classes` and `model.task.background`"
            )

    def _find_background(self, scores: Array) -> str:
        if self.classes and "background" in self.classes[0].casefold():
            return "first"
        # Scores that add up to 1 leave no other way to say that a box is empty, as most are.
        if scores.shape[1] > 1 and np.allclose(scores.sum(1), 1, atol=5 * _ROUNDING):
            if np.median(scores[:, 0]) < 0.5:
                raise InputError(
                    f"the scores in {self._scores} add up to 1, but the first does not seem to be for no object; "
                    "set `model.task.background` to first, last or none"
                )
            return "first"
        return "first" if self.count == scores.shape[1] - 1 else "none"

    def read(self, sample: Sample) -> tuple[Array, Array]:
        boxes, scores = self._rows(sample, self.boxes_name), self._activated(self._beside_boxes(sample, self._scores))
        if numbers := self._options["class_ids"]:
            scores = self._by_class(scores, self._beside_boxes(sample, numbers))
        else:
            scores = scores[:, _OBJECTS[self._background]]
        if anchors := self._options["anchors"]:
            return from_anchors(boxes, self._grid, anchors["variances"]), scores
        return to_corners(boxes, self._options["box"]), scores
