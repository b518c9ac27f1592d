"""Judges a run that is under way, and measures again whatever looks slower."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from edgepipe.engine.result import Outcome
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.task import Task, distinct_id
from edgepipe.history.baselines import pinned_runs, why_untimed
from edgepipe.history.runs import Measured, Provenance, Run, Shelf
from edgepipe.history.verdicts import Judge, Seen
from edgepipe.manifest.load import Loaded
from edgepipe.planning.plan import Plan
from edgepipe.results.document import FORMAT, Judgement, Status, VariantResult, Verdict
from edgepipe.results.provenance import what_was_run
from edgepipe.results.variants import VariantReader

ROUNDS = 2
_LEAST_PROCESSES = 5
_FAR = 4  # times the least change that counts


class Watch:
    """Of one experiment. `outcomes` gives those of its tasks so far."""

    def __init__(
        self, loaded: Loaded, plan: Plan, outcomes: Callable[[], dict[str, Outcome]], folder: Path, only: Sequence[str]
    ) -> None:
        self._plan, self._outcomes, self._only, self.shelf = plan, outcomes, only, Shelf(folder)
        self._min_change = loaded.manifest.regression.min_change
        self._again: dict[str, list[list[str]]] = {}  # by variant: the timing tasks of each further measurement
        reader = VariantReader(plan, outcomes())
        provenance = msgspec.convert(what_was_run(loaded, outcomes(), only), Provenance)
        self._now = Run(
            FORMAT, loaded.name, "", "", 0, [_measured(reader.read(each)) for each in plan.variants], provenance
        )
        self._earlier, pins = self.shelf.background(self._now), pinned_runs(self.shelf, self._now)
        self._judge = Judge(self._earlier, pins, loaded.manifest.regression, provenance.directions)
        self.vanished = self._vanished()
        self.timed = self.series = sum(not why_untimed(each) for each in self._now.variants)

    def verdicts(self) -> dict[str, Judgement]:
        reader, found = VariantReader(self._plan, self._outcomes()), {}
        has_run = {each.id for run in self._earlier for each in run.variants if each.status is not Status.SKIPPED}
        for tasks, variant in zip(self._plan.variants, self._now.variants, strict=True):
            rounds = [
                _measured(reader.read(dataclasses.replace(tasks, timings=each)))
                for each in self._again.get(variant.id, ())
            ]
            again = [each.latency_ms.medians if each.latency_ms and not why_untimed(each) else [] for each in rounds]
            if variant.status is not Status.SKIPPED or variant.id in has_run:
                found[variant.id] = self._judge.judge(Seen(self._now, variant), max(self.series, 1), again)
        return found

    def doubts(self) -> list[Task]:
        """Further timings."""
        verdicts, outcomes, further = self.verdicts(), self._outcomes(), []
        for tasks in self._plan.variants:
            name = tasks.variant.id
            if name in verdicts and self._is_in_doubt(name, verdicts[name]):
                rounds, first = self._again.setdefault(name, []), outcomes[tasks.timings[0]].task
                count = max(_LEAST_PROCESSES, len(tasks.timings))
                turns = range(len(rounds) * count, (len(rounds) + 1) * count)
                ids = [distinct_id(f"time {name} again", f"{turn:012x}") for turn in turns]
                further += [
                    dataclasses.replace(first, id=first.scope + each, turn=turn)
                    for each, turn in zip(ids, turns, strict=True)
                ]
                rounds.append(ids)
        return further

    def _is_in_doubt(self, name: str, judged: Judgement) -> bool:
        """It would raise an alarm, or looks far slower through its noise, or its second measurement was spoilt."""
        is_far = judged.latency is Verdict.INCONCLUSIVE and (judged.change or 0) > _FAR * self._min_change
        return judged.latency is Verdict.REGRESSED or is_far or (name in self._again and not judged.again_ms)

    def _vanished(self) -> list[str]:
        """What the last run of the whole manifest had, and this one lacks."""
        whole = (each for each in reversed(self._earlier) if not each.provenance.only)
        if self._only or not (last := next(whole, None)):
            return []
        present = {each.variant.id for each in self._plan.variants}
        return [each.id for each in last.variants if each.id not in present and each.status is not Status.SKIPPED]


def measure_again(watches: list[Watch], scheduler: Scheduler) -> None:
    for watch in watches:
        watch.series = sum(each.timed for each in watches)
    for _ in range(ROUNDS):
        if not (doubts := [task for watch in watches for task in watch.doubts()]):
            break
        scheduler.run(doubts)


def _measured(result: VariantResult) -> Measured:
    return msgspec.convert(result, Measured, from_attributes=True)
