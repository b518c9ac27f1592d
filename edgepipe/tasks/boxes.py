"""Boxes as rows of left, top, right and bottom."""

import math

import numpy as np

from edgepipe.engine.task import Json
from edgepipe.runner.tensors import Array


def to_corners(boxes: Array, order: str) -> Array:
    if order == "cxcywh":
        return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    return boxes[:, [1, 0, 3, 2]] if order == "yxyx" else boxes


def without_padding(corners: Array) -> Array:
    """Rows that enclose nothing become zeros."""
    encloses = np.isfinite(corners).all(1, keepdims=True) & (corners[:, 2:] > corners[:, :2]).all(1, keepdims=True)
    return np.where(encloses, corners, 0)


def anchor_grid(anchors: Json, size: Array) -> Array:
    """Centres and sides, as fractions of the input. Each grid spans it exactly, as in Ultraface's training."""
    rows = []
    for stride, sides in zip(anchors["strides"], anchors["sizes"], strict=True):
        across, down = (math.ceil(length / stride) for length in size)
        y, x, side = (each.ravel() for each in np.meshgrid(range(down), range(across), sides, indexing="ij"))
        rows.append(np.stack([(x + 0.5) / across, (y + 0.5) / down, side / size[0], side / size[1]], 1))
    return np.concatenate(rows).clip(0, 1)


def from_anchors(offsets: Array, grid: Array, variances: list[float]) -> Array:
    centres = grid[:, :2] + offsets[:, :2] * variances[0] * grid[:, 2:]
    return to_corners(np.hstack([centres, grid[:, 2:] * np.exp(offsets[:, 2:] * variances[1])]), "cxcywh")


def suppress(boxes: Array, classes: Array, most_overlap: float, limit: int) -> list[int]:
    """Greedy non-maximum suppression within each class, of boxes that come best first. Returns the rows to keep."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    left, kept = np.arange(len(boxes)), list[int]()
    while left.size and len(kept) < limit:
        best, left = left[0], left[1:]
        kept.append(int(best))
        rivals = np.flatnonzero(classes[left] == classes[best])
        others = boxes[left[rivals]]
        shared = (
            (np.minimum(others[:, 2:], boxes[best, 2:]) - np.maximum(others[:, :2], boxes[best, :2])).clip(0).prod(1)
        )
        left = np.delete(left, rivals[shared > most_overlap * (areas[left[rivals]] + areas[best] - shared)])
    return kept
