"""One device's search. It yields the ids of the tasks to run next, so that devices can take their steps together."""

import dataclasses
from collections.abc import Iterable, Iterator

from edgepipe.engine.result import Outcome, State
from edgepipe.errors import InputError, UnavailableError
from edgepipe.manifest.schema import Manifest
from edgepipe.manifest.variants import Variant
from edgepipe.measure.configure import DEFAULT_THREADS
from edgepipe.planning.variants import VariantTasks
from edgepipe.results.document import Status, VariantResult
from edgepipe.runtimes.registry import runtime_named
from edgepipe.tuning.candidate import Candidate
from edgepipe.tuning.document import Stage
from edgepipe.tuning.doubts import worth_another_look
from edgepipe.tuning.ranking import A_TIE, best_case_ms, covers, is_held_up, median_ms
from edgepipe.tuning.staged import Staged

_FIRST_LOOK = {"warmup": 1, "min_runs": 3, "min_seconds": 0.1}
_CLOSER_LOOK = {"warmup": 2, "min_runs": 5, "min_seconds": 0.2}
_HEATS = ((4, 1.2), (2, 1.05))  # of closer looks: how many, and how far behind the leader a best case may be
_MAX_FINALISTS = 3
_PATIENCE = 16  # processes that are timed again and held up again, before a device counts as too busy

Steps = Iterator[list[str]]


def shows_a_lack(trial: Outcome, variant: Variant, manifest: Manifest) -> bool:
    """Whether it failed only because the device, or this build of the runtime, cannot run such a variant."""
    if trial.state is not State.FAILED:
        return False
    entry = manifest.runtimes[variant.label]
    asks_for_cpu = any(
        _is_cpu(variant.runtime, backend) for backend in runtime_named(variant.runtime).backends(entry.backend)
    )
    if not (asks_for_cpu and _is_cpu(variant.runtime, variant.backend)) or variant.precision == "fp16":
        return True
    # An SDK that refuses a precision which only the search asked for.
    return isinstance(trial.error, InputError) and variant.precision not in (entry.precision or ["fp32"])


def _is_cpu(runtime: str, backend: str) -> bool:
    named = runtime_named(runtime).backend_named
    return named(backend) == named("cpu")


class Search:
    """A family is the candidates that differ only in threads and cores. One of them is checked for all."""

    def __init__(self, staged: Staged, manifest: Manifest, variants: list[VariantTasks]) -> None:
        self._staged, self._manifest = staged, manifest
        self.candidates = [Candidate(each, staged.read(_unjudged(each))) for each in variants]
        self._families: dict[Candidate, list[Candidate]] = {}  # by the one that is checked
        self._checked: dict[Candidate, Candidate] = {}
        self._untimed: list[Candidate] = []
        self._patience = _PATIENCE
        self._form_families()

    def steps(self) -> Steps:
        yield from self._load()
        yield from self._check()
        yield from self._anchor()
        while True:
            yield from self._explore()
            for looks, (places, margin) in enumerate(_HEATS, 2):
                yield from self._narrow(places, margin, looks)
            yield from self._measure()
            # A rival that ruled others out may since have failed, or proved slower.
            if not all(map(self._out_of_reach, self._untimed)):
                continue
            if self._patience <= 0 or not (unsure := worth_another_look(self.candidates, self.winner)):
                break
            yield from self._look_again(unsure)
        self._judge_quick_timings()

    def ranked(self, status: Status = Status.OK) -> list[Candidate]:
        timed = [each for each in self.candidates if each.is_alive and each.result.latency_ms]
        return sorted((each for each in timed if each.result.status is status), key=lambda each: each.likely_ms)

    @property
    def winner(self) -> Candidate | None:
        return next((each for each in self.ranked() if each.stage is Stage.MEASURED), None)

    @property
    def is_optional(self) -> bool:
        return self._manifest.devices[self.candidates[0].variant.device].optional

    def _form_families(self) -> None:
        groups: dict[tuple[str, ...], list[Candidate]] = {}
        for each in self.candidates:
            configured = self._staged.outcomes[str(each.tasks.configure)]
            if configured.state is State.FAILED and isinstance(configured.error, UnavailableError):
                each.result.status = Status.SKIPPED
            elif each.is_alive:
                groups.setdefault((each.variant.label, each.variant.backend, each.variant.precision), []).append(each)
        for family in groups.values():
            # The one nearest to what `run` does by default, whose answers may be in the cache.
            head = min(family, key=lambda each: (each.variant.cores is not None, abs(each.threads - DEFAULT_THREADS)))
            self._families[head] = family
            self._checked |= dict.fromkeys(family, head)

    def _heads(self) -> list[Candidate]:
        return [head for head in self._families if head.is_alive]

    def _load(self) -> Steps:
        """An accelerator is tried in one precision first, since most of those that a runtime knows are not there."""
        scouts: dict[tuple[str, str], Candidate] = {}
        followers: dict[Candidate, Candidate] = {}
        for head in self._heads():
            variant = head.variant
            scout = scouts.setdefault((variant.label, variant.backend), head)
            if scout is not head and not _is_cpu(variant.runtime, variant.backend):
                followers[head] = scout
        yield from self._try([head for head in self._heads() if head not in followers])
        for head, scout in followers.items():
            if scout.result.status is Status.SKIPPED:
                self._skip(head, scout.result.error)
            elif scout.result.emulated:
                self._skip(head, f"its backend is emulated, as {scout.variant.id} showed")
        yield from self._try([head for head in followers if head.is_alive])

    def _try(self, heads: list[Candidate]) -> Steps:
        yield [str(head.tasks.trial) for head in heads]
        for head in heads:
            self._update(self._families[head], Stage.LOADED)
            if shows_a_lack(self._staged.outcomes[str(head.tasks.trial)], head.variant, self._manifest):
                self._skip(head, head.result.error)

    def _skip(self, head: Candidate, why: str | None) -> None:
        for each in self._families[head]:
            each.result.status, each.result.error, each.stage = Status.SKIPPED, why, Stage.NOT_RUN

    def _check(self) -> Steps:
        heads = self._heads()
        yield [str(head.tasks.gate) for head in heads]
        for head in heads:
            self._update(self._families[head], Stage.CHECKED)

    def _anchor(self) -> Steps:
        """Each family on its fewest threads, which bounds what more of them can do."""
        anchors = {head: min(self._families[head], key=_fewest_and_fastest) for head in self._heads()}
        yield from self._time(anchors.values(), _FIRST_LOOK)
        for head, anchor in anchors.items():
            for each in self._families[head]:
                if each is not anchor:
                    each.anchor = anchor
                    self._untimed.append(each)

    def _explore(self) -> Steps:
        """The most promising first, since each timing may rule out more."""
        for each in sorted(self._untimed, key=lambda each: each.bound_ms):
            if rival := self._out_of_reach(each):
                each.reason = f"even with a linear gain from its threads, it cannot catch up with {rival.variant.id}"
            else:
                self._untimed.remove(each)
                each.reason = None
                yield from self._time([each], _FIRST_LOOK)

    def _out_of_reach(self, untimed: Candidate) -> Candidate | None:
        """A rival that is less accurate or larger does not count, since both may be on the frontier."""
        rival = next((other for other in self.ranked() if covers(other.result, untimed.result)), None)
        return rival if rival and median_ms(rival.result) < untimed.bound_ms else None

    def _narrow(self, places: int, margin: float, looks: int) -> Steps:
        ranked = self.ranked()
        close = [each for each in ranked if best_case_ms(each.result) <= margin * ranked[0].likely_ms][:places]
        wanted = [each for each in close if each.stage is Stage.TIMED and len(each.quick) < looks]
        yield from self._time(wanted if len(close) > 1 else [], _CLOSER_LOOK)

    def _measure(self) -> Steps:
        """The leader's quick timings flatter it, since they chose it. If it fails or falls back, the next is up."""
        for each in [each for each in self.ranked() if each.stage is Stage.TIMED]:
            finalists = sum(other.stage is Stage.MEASURED for other in self.candidates)
            winner, limit = self.winner, each.variant.gates.max_latency_ms
            if winner and (finalists >= _MAX_FINALISTS or each.likely_ms * A_TIE >= winner.likely_ms):
                break
            if limit is None or not finalists or best_case_ms(each.result) <= limit:
                yield from self._measure_afresh(each)

    def _measure_afresh(self, each: Candidate) -> Steps:
        """The latest measurement counts, so that none is picked for its luck, unless it alone was held up."""
        tasks = self._staged.timed_again(each.tasks, each.measurements) if each.measurements else each.tasks
        yield tasks.timings
        result = self._staged.read(tasks)
        each.full += [self._staged.read(dataclasses.replace(tasks, timings=[task])) for task in tasks.timings]
        if not (each.measurements and result.latency_ms and is_held_up(result) and not is_held_up(each.result)):
            each.tasks, each.result, each.stage = tasks, result, Stage.MEASURED
        each.measurements += 1

    def _look_again(self, each: Candidate) -> Steps:
        if each.stage is Stage.MEASURED:
            yield from self._measure_afresh(each)
            latest = each.full[-len(each.tasks.timings) :]
        else:
            yield from self._time([each], _CLOSER_LOOK)
            latest = list(each.quick.values())[-1:]
        each.retries += len(latest)
        self._patience -= sum(map(is_held_up, latest))

    def _judge_quick_timings(self) -> None:
        for each in self.ranked():
            limit = each.variant.gates.max_latency_ms
            if each.stage is Stage.TIMED and limit is not None and median_ms(each.result) > limit:
                each.result.status = Status.GATE_FAILED
                each.result.error = f"in quick timings, the median latency is above {limit:g} ms (max_latency_ms)"

    def _time(self, candidates: Iterable[Candidate], limits: dict[str, float]) -> Steps:
        timings = {}
        for each in candidates:
            # A vendor's runner gives a mean with the first run in it, which a few runs would inflate.
            own = {} if runtime_named(each.variant.runtime).vendor_runner else limits
            timings[each] = self._staged.quick_timing(each.tasks, self._checked[each].tasks, own, len(each.quick))
        yield list(timings.values())
        for each, task in timings.items():
            each.quick[task] = self._read(each, Stage.TIMED, [task])
            # A process that was held up says nothing beside one that was not. One that failed always counts.
            clean = [name for name, one in each.quick.items() if not (one.latency_ms and is_held_up(one))]
            each.result, each.stage = self._read(each, Stage.TIMED, clean or list(each.quick)), Stage.TIMED

    def _update(self, candidates: list[Candidate], stage: Stage) -> None:
        for each in candidates:
            each.result, each.stage = self._read(each, stage, []), stage

    def _read(self, each: Candidate, stage: Stage, timings: list[str]) -> VariantResult:
        own = each.tasks
        tasks = dataclasses.replace(self._checked[each].tasks, variant=own.variant, configure=own.configure)
        gate = None if stage is Stage.LOADED else tasks.gate
        return self._staged.read(dataclasses.replace(_unjudged(tasks), gate=gate, timings=timings))


def _unjudged(tasks: VariantTasks) -> VariantTasks:
    """For reading a variant part of the way. Only a full timing judges the latency."""
    gates = tasks.variant.gates.model_copy(update={"max_latency_ms": None})
    return dataclasses.replace(tasks, variant=dataclasses.replace(tasks.variant, gates=gates), gate=None, timings=[])


def _fewest_and_fastest(candidate: Candidate) -> tuple[bool, int, bool]:
    return candidate.variant.cores == "little", candidate.threads, candidate.variant.cores != "big"
