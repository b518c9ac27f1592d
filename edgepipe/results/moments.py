"""Running sums for each element of an output, from which its likeness to the reference follows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from edgepipe.runner.tensors import Array

BARELY_VARIES = 1e-3  # the spread over samples, relative to the size of the values

_SCALE_GAP = 10
_FAINT = 0.01  # no one acts on a score below this
_NOISE = 1e-6  # of the output's peak: what float32 itself rounds away
_FROZEN_MIN_VALUES = 32
_LUCK = 0.003  # how often an output of like channels may seem to have a far smaller one


def cosine(product: float, first_square: float, second_square: float) -> float:
    if first_square <= 0 or second_square <= 0:
        return float(first_square <= 0 and second_square <= 0)
    return max(-1.0, min(1.0, float(product) / math.sqrt(first_square) / math.sqrt(second_square)))


@dataclass(frozen=True)
class Sums:
    """Of the reference r and the candidate c. The centered ones are after subtracting r's mean over samples."""

    rr: Array
    cc: Array
    rc: Array
    centered_rr: Array
    centered_cc: Array
    centered_rc: Array
    own_spread: Array  # of c around its own mean

    def along(self, axis: int) -> Self:
        others = tuple(each for each in range(self.rr.ndim) if each != axis)
        return type(self)(*(sums.sum(others) for sums in vars(self).values()))

    def of(self, channels: Array) -> Self:
        return type(self)(*(sums[channels] for sums in vars(self).values()))

    @property
    def variation(self) -> float:
        return math.sqrt(max(0, self.centered_rr.sum()) / self.rr.sum()) if self.rr.any() else 0.0

    @property
    def cosine(self) -> float:
        return cosine(self.rc.sum(), self.rr.sum(), self.cc.sum())

    @property
    def centered_cosine(self) -> float | None:
        if self.variation < BARELY_VARIES:
            return None
        return cosine(self.centered_rc.sum(), self.centered_rr.sum(), self.centered_cc.sum())


class Moments:
    def __init__(self) -> None:
        self._count = 0
        self._sums = np.zeros(5)  # r, c, rr, cc, rc; then the output's axes
        self._peak = np.zeros(())
        self._nonzero = np.zeros((), np.int32)  # in how many samples each element of the reference is

    def add(self, reference: Array, candidate: Array) -> None:
        """Both are finite float64, of one shape."""
        terms = np.stack([reference, candidate, reference**2, candidate**2, reference * candidate])
        if not self._count and reference.size:
            self._count, self._sums, self._peak = 1, terms, np.abs(reference)
            self._nonzero = np.array(reference != 0, np.int32)
        elif terms.shape == self._sums.shape:
            self._count += 1
            self._sums += terms
            self._nonzero += reference != 0
            self._peak = np.maximum(self._peak, np.abs(reference))
        else:
            # The shape depends on the sample, so no element keeps its meaning: all count as one.
            self._count = self._count * self._peak.size + reference.size
            self._sums = self._sums.reshape(5, -1).sum(1) + terms.reshape(5, reference.size).sum(1)
            self._peak = np.asarray(np.abs(reference).max(initial=self._peak.max()))

    def sums(self) -> Sums:
        r, c, rr, cc, rc = (np.asarray(each) for each in self._sums)
        count = max(1, self._count)
        mean = r / count
        return Sums(rr, cc, rc, rr - r * mean, cc - (2 * c - r) * mean, rc - c * mean, cc - c * c / count)

    def worst_channels(self, sums: Sums) -> tuple[float, str] | None:
        """The likeness of the channels that a cosine over the whole output would overlook, and which they are."""
        found = []
        for axis in range(sums.rr.ndim):
            channels = sums.along(axis)
            others = tuple(each for each in range(sums.rr.ndim) if each != axis)
            peaks = self._peak.max(others)
            values = self._count * self._peak.size // peaks.size
            for group in (*_small_groups(channels, peaks, self._nonzero.sum(others)), _frozen(channels, peaks, values)):
                if group.any():
                    part = channels.of(group)
                    centered = part.centered_cosine
                    found.append((part.cosine if centered is None else centered, _name(group)))
        return min(found, default=None)


def _small_groups(channels: Sums, peaks: Array, nonzero: Array) -> Iterator[Array]:
    """Those far smaller than the largest, as scores are beside boxes; then those far smaller again."""
    group = np.ones(peaks.shape, bool)
    # Faint scores matter beside boxes in pixels, where they may be all the proof there is; not in a softmax's tail.
    floor = _NOISE * peaks.max() if peaks.max() > 1.001 else _FAINT * peaks.max()
    while (group := _far_smaller(channels.rr, group, nonzero)).any():
        if peaks[group].max() <= floor:
            return
        yield group
        floor = max(floor, _FAINT)


def _far_smaller(squares: Array, among: Array, nonzero: Array) -> Array:
    """Not those that few samples leave small by luck, as some of many logits are: they hold little but noise."""
    # Among like channels, a value is k times smaller than the usual one about once in k.
    lucky = squares[among].mean() * (_LUCK / among.sum()) ** (2 / np.maximum(nonzero, 1))
    return np.asarray(among & (squares < np.minimum(lucky, squares[among].max() / _SCALE_GAP**2)))


def _frozen(channels: Sums, peaks: Array, values: int) -> Array:
    """Those that stand still where the reference moves by several int8 steps."""
    moves = channels.centered_rr > values * (0.02 * peaks.max()) ** 2
    return np.asarray(moves & (channels.own_spread < 1e-4 * channels.centered_rr) & (values >= _FROZEN_MIN_VALUES))


def _name(group: Array) -> str:
    numbers = np.flatnonzero(group)
    if len(numbers) == 1:
        return f"channel {numbers[0]} of {group.size}"
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"channels {numbers[0]} to {numbers[-1]} of {group.size}"
    return f"{len(numbers)} of {group.size} channels"
