"""A fixed list of points, such as those of a face."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from edgepipe.engine.task import Json
from edgepipe.errors import InputError, TaskError
from edgepipe.runner.tensors import Array, Sample
from edgepipe.tasks.decoder import Decoder, Scores

if TYPE_CHECKING:
    from edgepipe.tasks.drawing import Canvas

# By the number of points: the eyes of MTCNN and CelebA, and the outer corners of the eyes in 300-W and WFLW.
_EYES = {5: (0, 1), 68: (36, 45), 98: (60, 72)}
_LEAST_EXTENT = 0.1  # of the input's diagonal; points that lie closer together would magnify every error


class Landmarks(Decoder):
    def settle(self, trusted: Sample) -> bool:
        self._output, order = self.output_in(trusted, "the points"), self.options["order"]
        values = self.first_of_batch(trusted[self._output]).squeeze()
        width = 3 if order == "xyzxyz" else 2
        fits = values.ndim == 1 or (values.ndim == 2 and values.shape[order != "xxyy"] == width)
        if not fits or values.size % width:
            raise InputError(
                f"{self._output} has shape {list(trusted[self._output].shape)}, which is no list of points in the "
                f"order {order}; set `model.task.order`, or its `output`"
            )
        points = self._values(trusted)
        self._count = len(points)
        self._pair = self.options["normalize_by"] or _EYES.get(self._count)
        if self._pair and max(self._pair) >= self._count:
            raise InputError(f"model.task.normalize_by: the model's points count from 0 to {self._count - 1}")
        return self.settle_units(self._output, points, "fraction")

    def settled(self) -> Json:
        found = {"output": self._output, "units": self.units, "count": self._count}
        return super().settled() | found | {"size": self.frame().size.tolist()}

    def _values(self, sample: Sample) -> Array:
        values, order = self.first_of_batch(sample[self._output]), self.options["order"]
        return values.reshape(2, -1).T if order == "xxyy" else values.reshape(-1, len(order) // 2)[:, :2]

    def _in_input(self, sample: Sample, transform: Json) -> Array:
        return self.in_pixels(self._values(sample), transform)

    def _in_photo(self, sample: Sample, transform: Json) -> Array:
        return self.frame(transform).to_photo(self._in_input(sample, transform))

    def answer(self, sample: Sample, transform: Json) -> Json:
        points = self._in_photo(sample, transform)
        if not np.isfinite(points).all():
            raise TaskError(f"{self._output} holds NaN or infinity")
        return {"points": points.tolist()}

    def draw(self, canvas: "Canvas", answer: Json) -> None:
        canvas.points(answer["points"])

    def align(self, labels: list[Json], transforms: list[Json], notes: list[str]) -> list[Json]:
        """A point that is not labelled is None."""
        for label, transform in zip(labels, transforms, strict=True):
            if len(label["points"]) != self._count:
                raise InputError(
                    f"{transform['file']} has {len(label['points'])} points, but the model gives {self._count}; "
                    "where a table has other columns too, name only the points with x and y in its header: x0, y0, x1…"
                )
        points = np.array([_as_array(label["points"]) for label in labels])
        if np.nanmax(np.abs(points)) <= 1.5:
            points *= np.array([self.frame(each).photo for each in transforms])[:, None]
            notes.append("evaluation: the labelled points are taken as fractions of each photo's width and height")
        for each, transform in zip(points, transforms, strict=True):
            if self._pair and not self._distance(each, transform) > 0:
                raise InputError(
                    f"{transform['file']}: points {self._pair[0]} and {self._pair[1]} coincide or are not labelled, so "
                    "their distance cannot divide the error; remove the file, or set `model.task.normalize_by`"
                )
        divisor = "the distance from point {} to point {}".format(*self._pair) if self._pair else "the points' extent"
        notes.append(f"nme is the mean error over {divisor}")
        return [[None if np.isnan(point).any() else point.tolist() for point in each] for each in points]

    def _distance(self, truth: Array, transform: Json) -> float:
        if self._pair:
            return float(np.linalg.norm(truth[self._pair[0]] - truth[self._pair[1]]))
        return _extent(truth, self.frame(transform).photo)

    def score(self, labelled: Iterable[tuple[Sample, Json, Json]]) -> Scores:
        errors = []
        for sample, transform, label in labelled:
            truth = _as_array(label)
            errors.append(_error(self._in_photo(sample, transform), truth, self._distance(truth, transform)))
        return {"nme": float(np.mean(errors))}

    def compare(self, paired: Iterable[tuple[Sample, Json, Sample]]) -> Scores:
        errors = []
        for sample, transform, reference in paired:
            truth = np.nan_to_num(self._in_input(reference, transform), posinf=0, neginf=0)
            errors.append(_error(self._in_input(sample, transform), truth, _extent(truth, self.frame(transform).size)))
        return {"nme_vs_float": float(np.mean(errors))}


def _as_array(points: list[list[float] | None]) -> Array:
    return np.array([point or [np.nan, np.nan] for point in points], np.float64)


def _extent(points: Array, size: Array) -> float:
    """The diagonal of the box around them."""
    return float(max(np.hypot(*(np.nanmax(points, 0) - np.nanmin(points, 0))), _LEAST_EXTENT * np.hypot(*size)))


def _error(points: Array, truth: Array, distance: float) -> float:
    """A point that is not finite is wrong by the whole distance."""
    errors = np.linalg.norm(points - truth, axis=1)[~np.isnan(truth).any(1)] / distance
    return float(np.nan_to_num(errors, nan=1, posinf=1).mean())
