"""Whether a variant's accuracy has moved. It has no noise from run to run, so plain limits decide."""

from collections.abc import Iterator
from typing import NamedTuple

from edgepipe.history.runs import Run, Scores
from edgepipe.manifest.nightly import Regression
from edgepipe.tasks.catalog import HIGHER_IS_BETTER, LOWER_IS_BETTER

_SCORING = ("evaluation.labels", "model.classes", "metrics.")
_STRAY_SAMPLES = 2  # any change to a model flips a few that were close


class Move(NamedTuple):
    sign: int  # -1 for worse, 1 for better, and 0 where that cannot be told
    text: str


def same_samples(one: Run, other: Run) -> bool:
    return one.provenance.evaluation == other.provenance.evaluation


def same_scoring(one: Run, other: Run) -> bool:
    old, new = ({place: each.get("sha256") for place, each in run.provenance.inputs.items()} for run in (one, other))
    return all(old[place] == new[place] for place in old.keys() & new.keys() if place.startswith(_SCORING))


def find_moves(before: Scores, now: Scores, directions: dict[str, int], settings: Regression) -> Iterator[Move]:
    """`directions` has 1 for each of the user's metrics where more is better, and -1 where less is."""
    agreement_limit = max(settings.max_agreement_drop, _STRAY_SAMPLES / max(now.samples, 1))
    figures = [
        ("cosine", before.cosine, now.cosine, 1, settings.max_cosine_drop),
        ("agreement", before.agreement, now.agreement, 1, agreement_limit),
    ]
    known = dict.fromkeys(HIGHER_IS_BETTER, 1) | dict.fromkeys(LOWER_IS_BETTER, -1) | directions
    for name, score in before.metrics.items():
        if name not in now.metrics:
            yield Move(0, f"{name} is no longer scored")
        figures.append((name, score, now.metrics.get(name), known.get(name, 0), _limit(name, score, settings)))
    for name, old, new, direction, limit in figures:
        if old is not None and new is not None and abs(new - old) > limit + 1e-9:
            remark = "" if direction else " (a gate on it would show which way is better)"
            yield Move(direction if new > old else -direction, f"{name} went from {old:.4g} to {new:.4g}{remark}")


def _limit(name: str, score: float, settings: Regression) -> float:
    """An error against the float model is next to nothing, so any change is a large share of it."""
    return max(settings.max_metric_drop * abs(score), settings.max_cosine_drop if name.endswith("_vs_float") else 0)
