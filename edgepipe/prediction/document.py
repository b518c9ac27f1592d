"""What `predict` returns, and prints with --json."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from edgepipe.engine.task import Json


@dataclass(frozen=True)
class ClassScore:
    index: int  # as the model counts
    name: str | None
    score: float  # from 0 to 1


@dataclass(frozen=True)
class DetectedObject(ClassScore):
    box: tuple[float, float, float, float]  # left, top, right and bottom


@dataclass(frozen=True)
class OutputValues:
    dtype: str
    shape: list[int]
    values: list[float | None]  # flat; None for NaN and infinity


@dataclass(frozen=True)
class Prediction:
    """For one input. The task decides which of the four answers it has; coordinates are the upright photo's pixels."""

    input: str
    width: int | None = None
    height: int | None = None
    classes: list[ClassScore] | None = None  # the best five
    points: list[tuple[float, float]] | None = None
    detections: list[DetectedObject] | None = None  # best first
    outputs: dict[str, OutputValues] | None = None
    picture: str | None = None

    @classmethod
    def from_json(cls, data: Json) -> Self:
        typed: dict[str, Callable[[Json], object]] = {
            "classes": lambda found: [ClassScore(**each) for each in found],
            "points": lambda found: list(map(tuple, found)),
            "detections": lambda found: [DetectedObject(**each | {"box": tuple(each["box"])}) for each in found],
            "outputs": lambda found: {name: OutputValues(**each) for name, each in found.items()},
        }
        return cls(**data | {key: make(data[key]) for key, make in typed.items() if key in data})


@dataclass(frozen=True)
class VariantPredictions:
    id: str
    status: str  # ok, failed or skipped; no gate is judged
    error: str | None = None
    backend_used: str | None = None
    predictions: list[Prediction] = field(default_factory=list)


@dataclass(frozen=True)
class Predictions:
    name: str
    task: str
    variants: list[VariantPredictions]
    notes: list[str]
    exit_status: int
