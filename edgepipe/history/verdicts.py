"""A verdict on each variant of a run, from the runs before it."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from edgepipe.history.accuracy import Move, find_moves, same_samples, same_scoring
from edgepipe.history.baselines import why_untimed
from edgepipe.history.runs import Measured, Run
from edgepipe.history.shifts import PINNED, Shift, find_shift, point_of
from edgepipe.history.standing import Point
from edgepipe.manifest.nightly import Regression
from edgepipe.results.document import Judgement, Status, Verdict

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

    @property
    def is_accepted(self) -> bool:
        """Whether its accuracy may be a baseline. A run that nothing judged may hold a regression."""
        return self.variant.status in _RAN and bool(self.variant.regression) and not self.judgement.less_accurate

    def is_timed_as(self, other: "Seen") -> bool:
        return self.series == other.series and not why_untimed(self.variant)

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
        worse, better, doubts = ([each.text for each in moves if each.sign == sign] for sign in (-1, 1, 0))
        verdict, reasons = latency.verdict, [*worse, *doubts, latency.reason, *better]
        if worse:
            verdict = Verdict.REGRESSED
        elif doubts and verdict is not Verdict.REGRESSED:
            verdict = Verdict.INCONCLUSIVE
        elif better and verdict is Verdict.UNCHANGED:
            verdict = Verdict.IMPROVED
        return dataclasses.replace(
            latency, verdict=verdict, reason="; ".join(reasons), latency=latency.verdict, less_accurate=bool(worse)
        )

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
        pinned = next((each for each in self._pinned[now.variant.id] if each.is_timed_as(now)), None)
        earlier = [each for each in self._seen[now.variant.id] if each.is_timed_as(now) and each.is_accepted]
        # A quick model that is wrong is no baseline, but pinning a run accepts it whatever its verdict was.
        runs = {each.run.run_id: each for each in earlier if not each.judgement.unconfirmed}
        runs |= {pinned.run.run_id: pinned} if pinned else {}
        order, sound = sorted(runs), list(filter(None, again))
        point = point_of([now.variant.latency_ms.medians, *sound])
        pinned_at = order.index(pinned.run.run_id) if pinned else None
        shift = find_shift([runs[each].point() for each in order], pinned_at, point, series, self._settings)
        if shift is None or (self._pinned_only and not pinned):
            where = " soundly on this device, with these benchmark settings" if self._known(now.variant.id) else ""
            return Judgement(Verdict.NO_BASELINE, f"no earlier run has timed it{where}")
        judgement = _described(shift, sound)
        if shift.verdict is Verdict.REGRESSED and again and not sound:
            doubt = f"{judgement.reason}, but measuring again failed or was disturbed"
            return dataclasses.replace(judgement, verdict=Verdict.INCONCLUSIVE, reason=doubt, unconfirmed=True)
        return judgement

    def _moves(self, now: Seen) -> list[Move]:
        """From the last accepted run and from the pinned one."""

        def on_device(seen: Iterable[Seen]) -> Seen | None:
            return next((each for each in seen if each.variant.device_id == now.variant.device_id), None)

        pinned = on_device(each for each in self._pinned[now.variant.id] if each.variant.status in _RAN)
        since = [each for each in self._known(now.variant.id) if not pinned or each.run.run_id > pinned.run.run_id]
        last = on_device(each for each in reversed(since) if each.is_accepted)
        found = self._moves_from(last, now) if last else []
        if pinned and not any(each.sign < 0 for each in found):
            moves = [
                each for each in self._moves_from(pinned, now) if each not in found and (each.sign <= 0 or not last)
            ]
            found += [
                each._replace(text=each.text + " since the pinned run" * (not self._pinned_only)) for each in moves
            ]
        return found

    def _moves_from(self, before: Seen, now: Seen) -> list[Move]:
        old, new = before.variant.accuracy, now.variant.accuracy
        found = []
        if (before.variant.status, now.variant.status) == (Status.OK, Status.UNCHECKED):
            found.append(Move(0, "its answers have become unchecked"))
        if not (old and new):
            return found
        if (old.data, old.samples) != (new.data, new.samples) or not same_samples(before.run, now.run):
            return [*found, Move(0, "accuracy was not compared: the evaluation data has changed")]
        if old.metrics and not same_scoring(before.run, now.run):
            found.append(Move(0, "metrics were not compared: the labels or their functions have changed"))
            old = msgspec.structs.replace(old, metrics={})
        return [*found, *find_moves(old, new, self._directions, self._settings)]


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
