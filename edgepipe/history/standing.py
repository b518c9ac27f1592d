"""Which of a series' earlier runs are its baseline, from the verdicts that they got."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edgepipe.results.document import Verdict

_LASTING = 2  # runs in a row


class Point(NamedTuple):
    level: float  # the natural logarithm of its milliseconds, so that a difference is a ratio
    error: float  # from its own processes
    verdict: Verdict | None = None


@dataclass
class Standing:
    eras: list[list[Point]] = field(default_factory=lambda: [[]])  # of accepted runs; the last is the baseline
    alarm: float | None = None  # the level of a regression that is neither mended nor pinned


def standing_of(earlier: Sequence[Point], pinned_at: int) -> Standing:
    standing, waiting = Standing(), list[Point]()
    for index, point in enumerate(earlier):
        accepted = standing.eras[-1]
        if index == pinned_at:
            standing, waiting = Standing([*standing.eras, [point]]), []
        elif point.verdict is Verdict.REGRESSED:
            # The run before may have been the first of it.
            if standing.alarm is None and len(accepted) > 1 and accepted[-1].verdict is Verdict.INCONCLUSIVE:
                accepted.pop()
            standing.alarm, waiting = point.level, []
        elif point.verdict is Verdict.IMPROVED:
            # One that lasts is the new normal, so that losing it again is a regression.
            waiting = [*(each for each in waiting if each.verdict is Verdict.IMPROVED), point]
            if len(waiting) == _LASTING:
                standing, waiting = Standing([*standing.eras, waiting]), []
        else:
            waiting = [*(each for each in waiting if each.verdict is not Verdict.IMPROVED), point]
            if standing.alarm is None or len(waiting) == _LASTING:
                accepted += waiting
                standing.alarm, waiting = None, []
    return standing
