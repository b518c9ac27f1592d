"""What every task does with a model's outputs."""

import json
import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from edgepipe.data.classes import read_classes
from edgepipe.engine.context import Context
from edgepipe.engine.task import Json
from edgepipe.errors import GateError, InputError, some_of
from edgepipe.measure.ports import is_fixed
from edgepipe.runner.tensors import Array, Sample, read_samples
from edgepipe.tasks.catalog import TASKS

if TYPE_CHECKING:
    from edgepipe.tasks.drawing import Canvas

Scores = dict[str, float]
_SLACK = 2  # a point may lie this far outside the input, as a share of it


@dataclass(frozen=True)
class Frame:
    """Where a photo lies in the model's input. A ready tensor is its own photo."""

    size: Array  # of the input; each of these is (x, y)
    photo: Array
    scale: Array
    offset: Array

    def to_pixels(self, points: Array, units: str) -> Array:
        return points if units == "pixels" else (points if units == "fraction" else (points + 1) / 2) * self.size

    def to_photo(self, points: Array) -> Array:
        return np.asarray((points - self.offset) / self.scale)


class Decoder(ABC):
    """Its settings come from the manifest and from trusted answers, so that a ruined variant cannot bend them."""

    def __init__(self, context: Context, trusted: Iterable[Sample]) -> None:
        self.options, self.label_offset = context.params["task"], context.params["label_offset"]
        self._inputs, self._first_transform = context.values["inputs"], read_transforms(context)[0]
        self.shapes = {each["name"]: each["shape"] for each in context.values["outputs"]}
        self._size, self._activations = context.params.get("size"), context.values.get("activations", {})
        named = context.inputs.get("classes")
        self.classes = read_classes(named.root, context.path("classes")) if named else None
        self._units: str | None = self.options["units"]
        for sample in trusted:
            if self.settle(sample):
                break

    @abstractmethod
    def settle(self, trusted: Sample) -> bool:
        """Finds what the manifest leaves open, and refuses outputs that do not fit it. False asks for the next."""

    def assumptions(self) -> list[str]:
        """What its answers take for granted, as notes for the user."""
        return []

    @abstractmethod
    def answer(self, sample: Sample, transform: Json) -> Json:
        """Fields of a `Prediction`."""

    def settled(self) -> Json:
        """For `export`: its options with nothing left open, and the name of each class that an answer can have."""
        return self.options | {"names": []}

    def draw(self, canvas: "Canvas", answer: Json) -> None:
        raise NotImplementedError

    def align(self, labels: list[Json], transforms: list[Json], notes: list[str]) -> list[Json]:
        """Each file's label, checked against the model and in its terms."""
        return labels

    def score(self, labelled: Iterable[tuple[Sample, Json, Json]]) -> Scores:
        """From each sample's outputs, transform and label."""
        return {}

    def compare(self, paired: Iterable[tuple[Sample, Json, Sample]]) -> Scores:
        """From each sample's outputs, transform and the float model's outputs."""
        return {}

    def output_in(self, sample: Sample, holds: str) -> str:
        if not self.options["output"] and len(sample) > 1:
            raise InputError(f"the model gives {listed(sample)}; name the one with {holds} as `model.task.output`")
        return str(self.options["output"] or next(iter(sample)))

    def first_of_batch(self, output: Array) -> Array:
        """A fixed batch holds one sample several times."""
        batch = self._inputs[0]["shape"][:1]
        return np.asarray(output[0] if output.ndim > 1 and list(output.shape[:1]) == batch else output, np.float64)

    def frame(self, transform: Json = None) -> Frame:
        transform = transform or self._first_transform
        if "size" in transform:
            photo = transform["width"], transform["height"]
            return Frame(*map(np.array, (transform["size"], photo, transform["scale"], transform["offset"])))
        shape = next((each["shape"] for each in self._inputs if len(each["shape"]) >= 3), None)
        if shape is None:
            raise InputError(f"{self.options['name']} needs a model that takes an image; use `metrics` of your own")
        sides = shape[-2:-4:-1] if shape[-1] in (1, 3) and shape[-3] not in (1, 3) else shape[:-3:-1]
        size = np.array(self._size or sides)
        return Frame(size, size, np.ones(2), np.zeros(2))

    def settle_units(self, name: str, coordinates: Array, default: str) -> bool:
        """Unless they are stated, the values must look like the default's. False where there are none to look at."""
        used = _in_use(coordinates)
        if used.size and not self._units:
            large = np.percentile(used, 75) > _SLACK
            if large != (default == "pixels"):
                raise InputError(
                    f"{name} holds coordinates up to {used.max():.3g}, but `model.task.units` is {default} by "
                    f"default; state it, most likely as {'pixels' if large else 'fraction'}"
                )
            self._units = default
        return bool(used.size)

    @property
    def units(self) -> str:
        if not self._units:
            raise InputError(
                "the model finds nothing in the samples, so they do not show what its coordinates are; "
                "set `model.task.units` to fraction, pixels or centered"
            )
        return self._units

    def in_pixels(self, points: Array, transform: Json) -> Array:
        """Of the input. An empty answer needs no units."""
        return self.frame(transform).to_pixels(points, self.units) if self._units or _in_use(points).size else points


def _in_use(coordinates: Array) -> Array:
    """Unused rows are zeros."""
    return np.asarray(np.abs(coordinates[np.isfinite(coordinates) & (coordinates != 0)]))


def open_decoder(context: Context, *trusted: str) -> Decoder:
    """`trusted` names the inputs with the float model's outputs or, without those, the variant's."""
    kind: type[Decoder] = pkgutil.resolve_name(TASKS[context.params["task"]["name"]].decoder)
    return kind(context, (sample for name in trusted for sample in read_samples(context.path(name))))


def read_outputs(context: Context) -> Iterator[Sample]:
    """A variant's, which no decoder could read were they of another size than the model's."""
    shapes = {each["name"]: each["shape"] for each in context.values["outputs"] if is_fixed(each["shape"])}
    for sample in read_samples(context.path("outputs")):
        for name, shape in shapes.items():
            if sample[name].size != math.prod(shape):
                raise GateError(f"{name} has shape {list(sample[name].shape)}, and the model's own is {shape}")
        yield sample


def read_transforms(context: Context) -> list[Json]:
    return list(json.loads(context.path("transforms").read_text()))


def listed(sample: Sample) -> str:
    return some_of(f"{name} {list(array.shape)}" for name, array in sample.items())


def softmax(rows: Array) -> Array:
    with np.errstate(all="ignore"):
        raised = np.exp(rows - rows.max(-1, keepdims=True))
        return np.asarray(raised / raised.sum(-1, keepdims=True))


def activated(scores: Array, activation: str | None) -> Array:
    with np.errstate(all="ignore"):
        if activation == "sigmoid":
            return np.asarray(1 / (1 + np.exp(-scores)))
    return softmax(scores) if activation == "softmax" else scores
