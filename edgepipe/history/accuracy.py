"""Whether a variant's accuracy has moved. It has no noise from run to run, so plain limits decide."""

from collections.abc import Iterator
from typing import NamedTuple

from edgepipe.history.runs import Run, Scores
from edgepipe.manifest.nightly import Regression
from edgepipe.tasks.catalog import HIGHER_IS_BETTER, LOWER_IS_BETTER

_SAMPLE_INPUTS = ("evaluation.", "metrics.")
_STRAY_SAMPLES = 2  # any change to a model flips a few that were close


class Move(NamedTuple):
    is_worse: bool
    text: str


def same_test(one: Run, other: Run) -> bool:
    """Whether both were scored on the same files, by the same functions."""

    def test(run: Run) -> object:
        inputs = run.provenance.inputs
        held_out = not any(place.startswith("evaluation.source") for place in inputs)
        starts = (*_SAMPLE_INPUTS, *["calibration."] * held_out)
        return sorted(each.get("sha256", "") for place, each in inputs.items() if place.startswith(starts))

    return test(one) == test(other)


def find_moves(before: Scores, now: Scores, directions: dict[str, int], settings: Regression) -> Iterator[Move]:
    """`directions` has 1 for each of the user's metrics where more is better, and -1 where less is."""
    agreement_limit = max(settings.max_agreement_drop, _STRAY_SAMPLES / max(now.samples, 1))
    figures = [
        ("cosine", before.cosine, now.cosine, 1, settings.max_cosine_drop),
        ("agreement", before.agreement, now.agreement, 1, agreement_limit),
    ]
    known = dict.fromkeys(HIGHER_IS_BETTER, 1) | dict.fromkeys(LOWER_IS_BETTER, -1) | directions
    figures += [
        (name, old, now.metrics.get(name), known[name], settings.max_metric_drop * abs(old))
        for name, old in before.metrics.items()
        if name in known
    ]
    for name, old, new, direction, limit in figures:
        if old is not None and new is not None and abs(new - old) > limit + 1e-9:
            yield Move((new - old) * direction < 0, f"{name} went from {old:.4g} to {new:.4g}")
