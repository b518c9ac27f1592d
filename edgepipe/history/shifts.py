"""Whether a latency has shifted by more than its noise. The unit is the run, since a whole night can be slow.

Levels are natural logarithms of milliseconds, so a difference is a ratio.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgepipe.manifest.nightly import Regression
from edgepipe.results.document import Verdict

ROLLING, PINNED = "rolling", "pinned"

_USUAL_NOISE = 0.02  # from run to run, assumed until a series has shown its own
_TRUST = 10  # how many runs that assumption is worth
_NOISE_RUNS = 60
_ERROR_WITHOUT_SPREAD = {1: 0.1, 2: 0.05}  # by the number of processes
_SECOND_LOOK = 1.5  # measuring again stops more than a third of the chance alarms
_CREEP_RUNS = 5
_TOO_COARSE = math.log(1.5)  # a run that would miss this cannot say "unchanged"


class Point(NamedTuple):
    level: float
    error: float  # from its own processes
    verdict: Verdict | None = None


def point_of(measurements: Sequence[Sequence[float]], verdict: Verdict | None = None) -> Point:
    """Of a run, from the processes' medians in its first measurement and in any further ones."""
    logs = [[math.log(each) for each in medians] for medians in measurements if medians]
    levels = [level for each in logs for level in each]
    level, count = statistics.median(levels), len(levels)
    # The standard error of a median, from a spread that one stray process does not move.
    spread = 1.4826 * statistics.median(abs(each - level) for each in levels) * count / (count - 0.8)
    error = max(1.25 * spread / math.sqrt(count), _ERROR_WITHOUT_SPREAD.get(count, 0))
    # Other work only ever slows a model down, so one clearly quicker measurement outweighs the rest.
    return Point(min(level, min(map(statistics.median, logs)) + _USUAL_NOISE), error, verdict)


@dataclass(frozen=True)
class Shift:
    verdict: Verdict
    against: str
    baseline: float  # a level
    change: float  # of this run alone
    limit: float  # the least change that this run alone would have shown
    runs: int  # the last ones, which show it together


@dataclass(frozen=True)
class _Test:
    against: str
    baseline: float
    baseline_runs: int
    known: list[Point]  # those that show the noise
    recent: list[Point]  # earlier runs that are on trial together with this one


def find_shift(
    earlier: Sequence[Point], start: int, pinned: Point | None, now: Point, series: int, settings: Regression
) -> Shift | None:
    """`earlier` is oldest first, and the baseline begins at `start`. `series` is how many this run judges."""
    chance = _SECOND_LOOK * settings.false_alarms / series
    tests = _tests(earlier, start, pinned, settings.window)
    shifts = [_try(test, now, chance, settings) for test in tests]
    # An improvement on the pinned baseline is old news after its first run.
    news = [each for each in shifts if each.verdict is Verdict.IMPROVED and each.against == ROLLING]
    return next(iter([each for each in shifts if each.verdict is Verdict.REGRESSED] + news + shifts), None)


def _tests(earlier: Sequence[Point], start: int, pinned: Point | None, window: int) -> Iterator[_Test]:
    # A lasting improvement is the new normal, so that losing it again is a regression.
    for index in range(start, len(earlier) - 1):
        if earlier[index].verdict is Verdict.IMPROVED is earlier[index + 1].verdict:
            start = index
    known: list[Point] = []
    for end in (len(earlier), len(earlier) - 1):
        # A regression stays out until it is mended or pinned, so it is reported until then.
        if accepted := [each for each in earlier[start : max(end, 0)] if each.verdict is not Verdict.REGRESSED]:
            levels = [each.level for each in accepted[-window:]]
            known = [each for each in earlier[:end] if each.verdict is not Verdict.REGRESSED][-_NOISE_RUNS:]
            yield _Test(ROLLING, _middle(levels), len(levels), known, list(earlier[end:]))
    if pinned:
        yield _Test(PINNED, pinned.level, 1, known or [pinned], list(earlier[start + 1 :][1 - _CREEP_RUNS :]))


def _middle(levels: list[float]) -> float:
    """The mean without the highest and the lowest fifth."""
    cut = round(len(levels) / 5)
    return statistics.fmean(sorted(levels)[cut : len(levels) - cut])


def _try(test: _Test, now: Point, chance: float, settings: Regression) -> Shift:
    noise, freedom = _noise(test.known, now)
    unit = _student(chance, freedom) * noise
    of_baseline = (1 if test.baseline_runs < 3 else 1.15) / test.baseline_runs  # what trimming costs
    least = max(math.log1p(settings.min_change), math.log1p(settings.min_change_ms / math.exp(test.baseline)))
    alone, runs = unit * math.sqrt(1 + of_baseline), len(test.recent) + 1
    change = now.level - test.baseline
    # Capped, so that one wild night cannot convict the next.
    together = (change + sum(max(-alone, min(alone, each.level - test.baseline)) for each in test.recent)) / runs
    needed = max(least, unit * math.sqrt(1 / runs + of_baseline))
    if change >= least and together >= needed:
        verdict = Verdict.REGRESSED
    elif change <= -least and together <= -needed:
        verdict = Verdict.IMPROVED
    else:
        is_clear = abs(change) < least and alone <= max(least, _TOO_COARSE)
        verdict = Verdict.UNCHANGED if is_clear else Verdict.INCONCLUSIVE
    return Shift(verdict, test.against, test.baseline, change, max(least, alone), runs)


def _noise(known: list[Point], now: Point) -> tuple[float, float]:
    """The deviation of one run, and its degrees of freedom. Steps between neighbours see through slow drift."""
    pairs = zip(known, known[1:], strict=False)  # noqa: RUF007
    steps = [(after.level - before.level) ** 2 / 2 for before, after in pairs if _is_noise(before, after)]
    assumed = math.hypot(_USUAL_NOISE, statistics.median(each.error for each in (*known, now)))
    weight = len(steps) * 2 / 3  # neighbouring steps share a run
    variance = (_TRUST * assumed**2 + weight * statistics.fmean(steps or [0])) / (_TRUST + weight)
    return max(math.sqrt(variance), now.error), _TRUST + weight


def _is_noise(before: Point, after: Point) -> bool:
    """And not a change that was found, or one that a pinned baseline has accepted."""
    return after.verdict not in (Verdict.IMPROVED, Verdict.NO_BASELINE) or before.verdict is Verdict.IMPROVED


def _student(chance: float, freedom: float) -> float:
    """Student's t with this chance above it, by Gleason's approximation."""
    normal = statistics.NormalDist().inv_cdf(1 - chance)
    return math.sqrt(freedom * math.expm1(normal**2 * (freedom - 1.5) / (freedom - 1) ** 2))
