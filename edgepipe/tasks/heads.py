"""Reads a detector's outputs, in any of the known styles, as boxes with a score for each class."""

import numpy as np

from edgepipe.errors import InputError
from edgepipe.runner.tensors import Array, Sample
from edgepipe.tasks.boxes import anchor_grid, from_anchors, to_corners
from edgepipe.tasks.decoder import Decoder, Frame, listed, softmax

_LEADING = {"yolov8": 4, "yolov5": 5}  # the columns before the classes
_STYLES = "yolov5 (with objectness), yolov8 or yolov10 (corners, score and class)"
_ROUNDING = 0.02  # of an int8 probability
_BACKGROUND = "background"


class Head:
    """`count` is the number of classes, without a background; yolov10's outputs do not show it."""

    count: int | None
    needs_suppression = True

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._options = decoder, decoder.options

    def read(self, sample: Sample, frame: Frame) -> tuple[Array, Array]:
        """Corners in the input's pixels, and a row of scores for each."""
        raise NotImplementedError

    def _rows(self, sample: Sample, name: str) -> Array:
        rows = self._decoder.first_of_batch(sample[name])
        rows = rows[:, None] if rows.ndim == 1 else rows
        rows = rows.reshape(rows.shape[-2:]) if set(rows.shape[:-2]) == {1} else rows
        rows = rows[:, 0] if rows.ndim == 3 and rows.shape[1] == 1 else rows
        if rows.ndim != 2:
            raise InputError(
                f"{name} has shape {list(sample[name].shape)}, not a row for each box; export the model with its boxes "
                "decoded, or use `metrics` of your own"
            )
        return rows

    def _activated(self, scores: Array) -> Array:
        if self._options["activation"] == "sigmoid":
            return np.asarray(1 / (1 + np.exp(-scores)))
        return softmax(scores) if self._options["activation"] else scores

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
    def __init__(self, decoder: Decoder, trusted: Sample) -> None:
        super().__init__(decoder)
        self._name = decoder.output_in(trusted, "the boxes")
        shape, named = self._rows(trusted, self._name).shape, len(decoder.classes or ())
        style = self._options["style"]
        widths = {"yolov10": 6} | {each: leading + named for each, leading in _LEADING.items() if named}
        # There are more boxes than classes, unless the class list or the style shows otherwise.
        fitting = [widths[style]] if style in widths else [] if style else list(widths.values()) * bool(named)
        self._transposed = shape[1] not in fitting and (shape[0] in fitting or shape[0] < shape[1])
        rows = self._table(trusted)
        width = rows.shape[1]
        if not style:
            styles = [each for each in widths if widths[each] == width] if named else list(_LEADING)
            styles = ["yolov8"] if self._transposed and (not named or "yolov8" in styles) else styles
            style = styles[0] if len(styles) == 1 else None
        if not style or width != widths.get(style, width) or width <= _LEADING.get(style, 0):
            classes = f" and the {named} of `model.classes`" * bool(named)
            raise InputError(
                f"{self._name} has {width} numbers for each box; set `model.task.style` to what fits that{classes}: "
                + _STYLES
            )
        self._style, self.needs_suppression = style, style in _LEADING
        self.count = width - _LEADING[style] if style in _LEADING else named or None
        if style not in _LEADING and ((rows[:, 5] % 1 != 0) | (rows[:, 5] < 0) | (rows[:, 5] >= (named or 1e5))).any():
            raise InputError(f"the last column of {self._name} is no class number; set `model.task.style`: {_STYLES}")
        self._check_scores(self._name, self._activated(rows[:, 4:] if style in _LEADING else rows[:, 4:5]))
        self._units = decoder.units_of(self._name, rows[:, :4][rows[:, :4].any(1)], "pixels")

    def _table(self, sample: Sample) -> Array:
        rows = self._rows(sample, self._name)
        return rows.T if self._transposed else rows

    def read(self, sample: Sample, frame: Frame) -> tuple[Array, Array]:
        rows = self._table(sample)
        if self._style == "yolov10":
            classes = np.rint(np.nan_to_num(rows[:, 5:])).clip(0, (self.count or 1e4) - 1)
            scores = self._activated(rows[:, 4:5]) * (classes == np.arange(classes.max(initial=0) + 1))
        else:
            scores = self._activated(rows[:, 4:])
            scores = scores[:, :1] * scores[:, 1:] if self._style == "yolov5" else scores
        corners = to_corners(rows[:, :4], "xyxy" if self._style == "yolov10" else "cxcywh")
        return frame.to_pixels(corners.reshape(-1, 2), self._units).reshape(-1, 4), scores


class BoxesAndScores(Head):
    def __init__(self, decoder: Decoder, trusted: Sample) -> None:
        super().__init__(decoder)
        self._boxes, self._scores = self._names(trusted)
        boxes, scores = self._rows(trusted, self._boxes), self._activated(self._rows(trusted, self._scores))
        if boxes.shape != (len(scores), 4):
            raise InputError(
                f"the model gives {listed(trusted)}; `model.task.boxes` must name [boxes, 4], and its `scores` "
                "[boxes, classes]"
            )
        self._check_scores(self._scores, scores)
        self._background = self._has_background(scores)
        self.count = scores.shape[1] - self._background
        if decoder.classes and self._background and len(decoder.classes) == scores.shape[1]:
            decoder.classes = decoder.classes[1:]
        if not self.count or len(decoder.classes or range(self.count)) != self.count:
            raise InputError(
                f"{self._scores} has {self.count} classes{' and a background' * self._background}; "
                "check `model.classes` and `model.task.background`"
            )
        if anchors := self._options["anchors"]:
            self._grid, self._units = anchor_grid(anchors, decoder.frame().size), "fraction"
            if len(self._grid) != len(boxes):
                raise InputError(f"model.task.anchors makes {len(self._grid)} boxes, but the model gives {len(boxes)}")
            return
        corners = to_corners(boxes, self._options["box"])
        if (corners[:, 2:] < corners[:, :2]).any(1).sum() > len(boxes) / 10:
            raise InputError(
                f"many boxes in {self._boxes} end before they start. Set `model.task.box`; or for offsets its "
                "`anchors`, as in `anchors: ultraface`"
            )
        self._units = decoder.units_of(self._boxes, boxes, "fraction")

    def _names(self, trusted: Sample) -> tuple[str, str]:
        boxes, scores = self._options["boxes"], self._options["scores"]
        fours = [name for name, each in trusted.items() if each.shape[-1:] == (4,) and name != scores]
        boxes = boxes or (fours[0] if len(fours) == 1 else None)
        others = [name for name in trusted if name != boxes]
        if not (boxes and (scores or len(others) == 1)):
            raise InputError(f"the model gives {listed(trusted)}; under `model.task`, name its `boxes` and `scores`")
        return boxes, scores or others[0]

    def _has_background(self, scores: Array) -> bool:
        if self._options["background"] is not None:
            return bool(self._options["background"])
        classes = self._decoder.classes or [""]
        if _BACKGROUND in classes[0].casefold() or (classes[0] and len(classes) == scores.shape[1] - 1):
            return True
        # Scores that add up to 1 leave no other way to say that a box is empty.
        return scores.shape[1] > 1 and bool(np.allclose(scores.sum(1), 1, atol=_ROUNDING * 5))

    def read(self, sample: Sample, frame: Frame) -> tuple[Array, Array]:
        boxes, anchors = self._rows(sample, self._boxes), self._options["anchors"]
        corners = (
            from_anchors(boxes, self._grid, anchors["variances"])
            if anchors
            else to_corners(boxes, self._options["box"])
        )
        scores = self._activated(self._rows(sample, self._scores))[:, int(self._background) :]
        return frame.to_pixels(corners.reshape(-1, 2), self._units).reshape(-1, 4), scores
