"""Compares a variant's outputs with the reference's, one sample at a time."""

import dataclasses
import math

import numpy as np

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.results.likeness import Likeness
from edgepipe.results.moments import Moments, cosine
from edgepipe.runner.tensors import Array, read_samples
from edgepipe.tasks.classification import probabilities

CONFIDENT = 0.5


def compare(context: Context) -> Made:
    names = [tensor["name"] for tensor in context.values["outputs"]]
    comparisons = {name: Comparison(name == context.values["classifier"]) for name in names}
    pairs = zip(read_samples(context.path("reference")), read_samples(context.path("outputs")), strict=True)
    for reference, candidate in pairs:
        for name, comparison in comparisons.items():
            comparison.add(reference[name], candidate[name])
    found = {name: dataclasses.asdict(each.likeness()) for name, each in comparisons.items()}
    if context.params["gives_places"]:  # the largest coordinate is no class
        found = {name: each if each["discrete"] else each | {"agreement": None} for name, each in found.items()}
    return Made(value=found)


class Comparison:
    """Of one output."""

    def __init__(self, classifies: bool = False) -> None:
        self._classifies = classifies
        self._moments = Moments()
        self._samples = self._rows = self._agreeing = self._confident = self._confident_agreeing = 0
        self._cosines = self._equal_shares = 0.0
        self._single_values = True
        self._discrete = False
        self._fault: str | None = None

    def add(self, reference: Array, candidate: Array) -> None:
        self._samples += 1
        self._discrete = reference.dtype.kind != "f" and reference.dtype != np.uint8  # uint8 is an image
        expected, got = (each.squeeze().astype(np.float64) for each in (reference, candidate))
        if expected.shape != got.shape and (expected.size or got.size):
            self._spoil(f"has shape {list(candidate.shape)}, and the reference {list(reference.shape)}")
            return
        got = got.reshape(expected.shape)
        if np.isnan(expected).any():
            self._spoil("is NaN in the float reference itself; check the inputs and their `range`")
            return
        if (~(np.isfinite(expected) & np.isfinite(got)) & (expected != got)).any():
            self._spoil("holds NaN or infinity where the reference does not, or the other way round")
            return
        self._equal_shares += float((expected == got).mean()) if expected.size else 1
        if not self._discrete and expected.size > 1 and (expected.ndim == 1 or self._classifies):
            self._count_agreement(expected.reshape(-1, expected.shape[-1]), got.reshape(-1, expected.shape[-1]))
        expected, got = (np.where(np.isfinite(each), each, 0) for each in (expected, got))
        self._single_values &= expected.size == 1
        self._cosines += cosine(
            *(float(np.vdot(*pair)) for pair in ((expected, got), (expected, expected), (got, got)))
        )
        self._moments.add(expected, got)

    def likeness(self) -> Likeness:
        sums = self._moments.sums()
        size, error = sums.rr.sum(), max(0, (sums.rr + sums.cc - 2 * sums.rc).sum())
        channels = None if self._discrete else self._moments.worst_channels(sums)
        agreement = self._agreeing / self._rows if self._rows else None
        return Likeness(
            fault=self._fault,
            discrete=self._discrete,
            # The cosine of two single numbers is only their sign.
            cosine=sums.cosine if self._single_values and not self._fault else self._cosines / self._samples,
            centered_cosine=sums.centered_cosine,
            channel_cosine=channels and channels[0],
            channels=channels and channels[1],
            error=math.sqrt(error / size) if size else float(error > 0),
            variation=sums.variation,
            agreement=self._equal_shares / self._samples if self._discrete else agreement,
            confident=self._confident,
            confident_agreement=self._confident_agreeing / self._confident if self._confident else None,
        )

    def _spoil(self, fault: str) -> None:
        """The sample counts with a cosine of 0."""
        self._fault = self._fault or f"for sample {self._samples} {fault}"
        self._rows += bool(self._rows or self._classifies)

    def _count_agreement(self, expected: Array, got: Array) -> None:
        agrees = expected.argmax(1) == got.argmax(1)
        confident = probabilities(expected).max(1) >= CONFIDENT
        self._rows += len(agrees)
        self._agreeing += int(agrees.sum())
        self._confident += int(confident.sum())
        self._confident_agreeing += int((agrees & confident).sum())
