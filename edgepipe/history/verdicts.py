"""A verdict on each variant of a run, from the runs before it."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from edgepipe.history.accuracy import Move, find_moves, same_test
from edgepipe.history.baselines import why_untimed
from edgepipe.history.runs import Measured, Run
from edgepipe.history.shifts import PINNED, Point, Shift, find_shift, point_of
from edgepipe.manifest.nightly import Regression
from edgepipe.results.document import Judgement, Status, Verdict

RUNS_READ = 150

_RAN = (Status.OK, Status.UNCHECKED)
_PROTOCOL = ("processes", "warmup", "min_runs", "min_seconds")


class Seen(NamedTuple):
    run: Run
    variant: Measured

    @property
    def series(self) -> object:
        """Only what makes latencies unlike. A new model, SDK or system is a change to be found, not a fresh start."""
        variant, protocol = self.variant, self.run.provenance.benchmark
        return variant.device_id, variant.threads, tuple(variant.cpus or ()), *map(protocol.get, _PROTOCOL)

    @property
    def judgement(self) -> Judgement:
        return self.variant.regression or Judgement(Verdict.NO_BASELINE, "")

    def point(self) -> Point:
        assert self.variant.latency_ms
        return point_of([self.variant.latency_ms.medians, *self.judgement.again_ms], self.judgement.latency)


class Judge:
    """`earlier` is oldest first. `pins` is newest first, with the ids that each run was pinned for."""

    def __init__(
        self,
        earlier: Iterable[Run],
        pins: Iterable[tuple[Run, list[str]]],
        settings: Regression,
        directions: dict[str, int],
        pinned_only: bool = False,  # the earlier runs then only show the noise
    ) -> None:
        self._settings, self._directions, self._pinned_only = settings, directions, pinned_only
        self._seen: dict[str, list[Seen]] = collections.defaultdict(list)
        self._pinned: dict[str, list[Seen]] = collections.defaultdict(list)
        for run in earlier:
            for variant in run.variants:
                self._seen[variant.id].append(Seen(run, variant))
        for run, ids in pins:
            for variant in run.variants:
                if variant.id in ids:
                    self._pinned[variant.id].append(Seen(run, variant))

    def judge(self, now: Seen, series: int, again: Sequence[list[float]] = ()) -> Judgement:
        """`series` is how many variants the run times. `again` has each further measurement's medians, if sound."""
        variant = now.variant
        if variant.emulated:
            return Judgement(Verdict.NO_BASELINE, "it is emulated")
        if variant.status not in _RAN:
            return self._of_missing(variant)
        latency, moves = self._of_latency(now, series, again), self._moves(now)
        worse = [each.text for each in moves if each.is_worse]
        verdict, reasons = latency.verdict, [latency.reason, *(each.text for each in moves)]
        if worse:
            verdict, reasons = Verdict.REGRESSED, [*worse, latency.reason]
        elif moves and verdict is Verdict.UNCHANGED:
            verdict = Verdict.IMPROVED
        elif verdict in (Verdict.UNCHANGED, Verdict.IMPROVED) and (doubt := self._doubt(now)):
            verdict, reasons = Verdict.INCONCLUSIVE, [doubt, *reasons]
        return dataclasses.replace(
            latency, verdict=verdict, reason="; ".join(reasons), latency=latency.verdict, less_accurate=bool(worse)
        )

    def _doubt(self, now: Seen) -> str | None:
        """Why nothing can be said of its accuracy."""
        for last in [each for each in self._known(now.variant.id) if each.variant.status in _RAN][-1:]:
            if (last.variant.status, now.variant.status) == (Status.OK, Status.UNCHECKED):
                return "its answers are no longer checked"
            if not same_test(last.run, now.run) or _extent(last.variant) != _extent(now.variant):
                return "the evaluation data has changed, so its accuracy was not compared"
        return None

    def _known(self, name: str) -> list[Seen]:
        """Oldest first."""
        seen = [*self._pinned[name], *(() if self._pinned_only else self._seen[name])]
        return [each for each in seen if not each.variant.emulated and each.variant.status is not Status.SKIPPED]

    def _of_missing(self, variant: Measured) -> Judgement:
        if variant.status is Status.SKIPPED:
            return Judgement(Verdict.INCONCLUSIVE, "it was skipped")
        how = "fails a gate" if variant.status is Status.GATE_FAILED else "fails"
        known = self._known(variant.id)
        if passed := [each.run.run_id for each in known if each.variant.status in _RAN]:
            return Judgement(Verdict.REGRESSED, f"it {how}, and passed in {passed[-1]}")
        return Judgement(Verdict.NO_BASELINE, f"it {how}, and has never passed")

    def _of_latency(self, now: Seen, series: int, again: Sequence[list[float]]) -> Judgement:
        if reason := why_untimed(now.variant):
            return Judgement(Verdict.INCONCLUSIVE if self._known(now.variant.id) else Verdict.NO_BASELINE, reason)
        assert now.variant.latency_ms
        key = now.series
        pinned = next(
            (each for each in self._pinned[now.variant.id] if each.series == key and not why_untimed(each.variant)),
            None,
        )
        earlier = [each for each in self._seen[now.variant.id] if each.series == key and not why_untimed(each.variant)]
        points, start = [each.point() for each in earlier], 0
        if pinned:
            start = sum(each.run.run_id < pinned.run.run_id for each in earlier)
            # Pinning a run accepts it, whatever its verdict was.
            is_here = any(each.run.run_id == pinned.run.run_id for each in earlier)
            points[start : start + is_here] = [pinned.point()._replace(verdict=Verdict.NO_BASELINE)]
        sound = list(filter(None, again))
        point = point_of([now.variant.latency_ms.medians, *sound])
        shift = find_shift(points, start, points[start] if pinned else None, point, series, self._settings)
        if shift is None or (self._pinned_only and not pinned):
            where = " soundly on this device, with these benchmark settings" if self._known(now.variant.id) else ""
            return Judgement(Verdict.NO_BASELINE, f"no earlier run has timed it{where}")
        judgement = _described(shift, sound)
        if shift.verdict is Verdict.REGRESSED and again and not sound:
            doubt = f"{judgement.reason}, but measuring again failed or was disturbed"
            return dataclasses.replace(judgement, verdict=Verdict.INCONCLUSIVE, reason=doubt)
        return judgement

    def _moves(self, now: Seen) -> list[Move]:
        def is_fit(each: Seen) -> bool:
            same_device = each.variant.device_id == now.variant.device_id and each.variant.status in _RAN
            return same_device and _extent(each.variant) == _extent(now.variant) and same_test(each.run, now.run)

        pinned = next(filter(is_fit, self._pinned[now.variant.id]), None)
        since = pinned.run.run_id if pinned else ""
        accepted = (
            each
            for each in reversed(self._known(now.variant.id))
            if each.run.run_id > since and not each.judgement.less_accurate
        )
        last = next(filter(is_fit, accepted), None)

        def moves(before: Seen | None) -> list[Move]:
            if not (before and before.variant.accuracy and now.variant.accuracy):
                return []
            return list(find_moves(before.variant.accuracy, now.variant.accuracy, self._directions, self._settings))

        found = moves(last or pinned)
        if last and not any(each.is_worse for each in found):
            found += [Move(True, f"{each.text} since the pinned baseline") for each in moves(pinned) if each.is_worse]
        return found


def _extent(variant: Measured) -> object:
    return variant.accuracy and (variant.accuracy.data, variant.accuracy.samples)


def _described(shift: Shift, again: list[list[float]]) -> Judgement:
    change, limit, baseline = math.expm1(shift.change), math.expm1(shift.limit), math.exp(shift.baseline)
    kind = "the pinned baseline's " if shift.against == PINNED else ""
    reason = f"latency {change:+.1%} against {kind}{baseline:.3g} ms"
    if again:
        reason += f", over {len(again) + 1} measurements"
    if shift.verdict in (Verdict.UNCHANGED, Verdict.INCONCLUSIVE):
        reason += f"; one run can show {limit:.0%} or more"
    elif shift.runs > 1 and abs(shift.change) < shift.limit:
        reason += f", and the last {shift.runs} runs agree"
    return Judgement(shift.verdict, reason, change, limit, baseline, shift.against, again)
