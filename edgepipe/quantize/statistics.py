"""What calibration saw of each tensor, by channel. Its size does not depend on the number of samples."""

import json
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from edgepipe.runner.tensors import Array


@dataclass(frozen=True)
class Seen:
    """A row for each channel along the second axis, or one for all."""

    low: Array  # two columns: without the samples that are held out, and with them
    high: Array
    drawn: Array  # values at seeded positions; no columns where the shape is not fixed

    def ends(self, with_held_out: bool = True) -> tuple[Array, Array]:
        return self.low[:, int(with_held_out)], self.high[:, int(with_held_out)]

    def clamped(self, low: float, high: float) -> "Seen":
        return Seen(*(np.clip(each, low, high) for each in (self.low, self.high, self.drawn)))

    def divided(self, factors: Array) -> "Seen":
        return Seen(*(each / factors[:, None] for each in (self.low, self.high, self.drawn)))


def write_statistics(path: Path, seen: dict[str, Seen]) -> None:
    """A line of names, then the arrays. An .npz would hold the time of day."""
    with open(path, "wb") as file:
        file.write(json.dumps(list(seen)).encode() + b"\n")
        for each in seen.values():
            for array in vars(each).values():
                np.save(file, array)


def read_statistics(path: Path) -> dict[str, Seen]:
    with open(path, "rb") as file:
        return {name: Seen(*(np.load(file) for _ in fields(Seen))) for name in json.loads(file.readline())}
