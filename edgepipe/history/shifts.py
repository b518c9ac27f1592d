"""Whether a latency has shifted by more than its noise. The unit is the run, since a whole night can be slow."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgepipe.history.standing import Point, Standing, standing_of
from edgepipe.manifest.nightly import Regression
from edgepipe.results.document import Verdict

ROLLING, PINNED = "rolling", "pinned"

_USUAL_NOISE = 0.02  # from run to run, assumed until a series has shown its own
_TRUST = 10  # how many runs that assumption is worth
_NOISE_RUNS = 60
_ERROR_WITHOUT_SPREAD = {1: 0.1, 2: 0.05}  # by the number of processes
_SECOND_LOOK = 1.5  # measuring again stops more than a third of the chance alarms
_WILD = 4  # times the typical step
_CREEP_RUNS = 5
_TOO_COARSE = math.log(1.5)  # a run that would miss this cannot say "unchanged"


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
    standing: Standing
    recent: Sequence[Point]  # earlier runs that are on trial together with this one
    alarm: float | None = None


def find_shift(
    earlier: Sequence[Point], pinned_at: int | None, now: Point, series: int, settings: Regression
) -> Shift | None:
    """`earlier` is oldest first. `series` is how many this run judges."""
    chance = _SECOND_LOOK * settings.false_alarms / series
    shifts = [_try(test, now, chance, settings) for test in _tests(earlier, pinned_at, settings.window)]
    # An improvement on the pinned baseline is old news after its first run.
    news = [each for each in shifts if each.verdict is Verdict.IMPROVED and each.against == ROLLING]
    return next(iter([each for each in shifts if each.verdict is Verdict.REGRESSED] + news + shifts), None)


def _tests(earlier: Sequence[Point], pinned_at: int | None, window: int) -> Iterator[_Test]:
    standing = standing_of(earlier, pinned_at or 0)
    if not (levels := [each.level for each in standing.eras[-1][-window:]]):
        return
    yield _Test(ROLLING, _middle(levels), len(levels), standing, (), standing.alarm)
    if len(levels) > 1 and standing.eras[-1][-1] is earlier[-1] and earlier[-1].verdict is not Verdict.IMPROVED:
        before = Standing([*standing.eras[:-1], standing.eras[-1][:-1]])
        yield _Test(ROLLING, _middle(levels[:-1]), len(levels) - 1, before, earlier[-1:])
    if pinned_at is not None:
        yield _Test(PINNED, earlier[pinned_at].level, 1, standing, earlier[pinned_at + 1 :][1 - _CREEP_RUNS :])


def _middle(levels: list[float]) -> float:
    """The mean without the highest and the lowest fifth."""
    cut = round(len(levels) / 5)
    return statistics.fmean(sorted(levels)[cut : len(levels) - cut])


def _try(test: _Test, now: Point, chance: float, settings: Regression) -> Shift:
    noise, freedom = _noise(test.standing, now)
    unit = _student(chance, freedom) * noise
    of_baseline = (1 if test.baseline_runs < 3 else 1.15) / test.baseline_runs  # what trimming costs
    least = max(math.log1p(settings.min_change), math.log1p(settings.min_change_ms / math.exp(test.baseline)))
    alone, runs = unit * math.sqrt(1 + of_baseline), len(test.recent) + 1
    change = now.level - test.baseline
    # Capped, so that one wild night cannot convict the next.
    together = (change + sum(max(-alone, min(alone, each.level - test.baseline)) for each in test.recent)) / runs
    needed = max(least, unit * math.sqrt(1 / runs + of_baseline))
    # What has been shown once need not be proved again.
    persists = test.alarm is not None and change >= min(alone, (test.alarm - test.baseline) / 2)
    if change >= least and (together >= needed or persists):
        verdict = Verdict.REGRESSED
    elif change <= -least and together <= -needed:
        verdict = Verdict.IMPROVED
    else:
        is_clear = abs(change) < least and alone <= max(least, _TOO_COARSE)
        verdict = Verdict.UNCHANGED if is_clear else Verdict.INCONCLUSIVE
    return Shift(verdict, test.against, test.baseline, change, max(least, alone), runs)


def _noise(standing: Standing, now: Point) -> tuple[float, float]:
    """The deviation of one run, and its degrees of freedom. Steps between neighbours see through slow drift."""
    pairs = [pair for era in standing.eras for pair in itertools.pairwise(era)][-_NOISE_RUNS:]
    steps = [abs(after.level - before.level) / math.sqrt(2) for before, after in pairs]
    errors = [each.error for each in (*standing.eras[-1][-_NOISE_RUNS:], now)]
    assumed = math.hypot(_USUAL_NOISE, statistics.median(errors))
    cap = _WILD * max(assumed, 1.4826 * statistics.median(steps or [0]))  # one stray run must not blind a series
    weight = len(steps) * 2 / 3  # neighbouring steps share a run
    seen = statistics.fmean([min(each, cap) ** 2 for each in steps] or [0])
    return max(math.sqrt((_TRUST * assumed**2 + weight * seen) / (_TRUST + weight)), now.error), _TRUST + weight


def _student(chance: float, freedom: float) -> float:
    """Student's t with this chance above it, by Gleason's approximation."""
    normal = statistics.NormalDist().inv_cdf(1 - chance)
    return math.sqrt(freedom * math.expm1(normal**2 * (freedom - 1.5) / (freedom - 1) ** 2))
