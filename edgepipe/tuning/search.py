"""One device's search. It yields the ids of the tasks to run next, so that devices can take their steps together."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from edgepipe.engine.result import Outcome, State
from edgepipe.errors import InputError, UnavailableError
from edgepipe.manifest.schema import Manifest
from edgepipe.manifest.variants import Variant
from edgepipe.measure.configure import DEFAULT_THREADS
from edgepipe.planning.variants import VariantTasks
from edgepipe.results.document import Status, VariantResult
from edgepipe.runtimes.registry import runtime_named
from edgepipe.tuning.document import Stage
from edgepipe.tuning.ranking import best_case_ms, covers, median_ms
from edgepipe.tuning.staged import Staged

_FIRST_LOOK = {"warmup": 1, "min_runs": 3, "min_seconds": 0.1}
_CLOSER_LOOK = {"warmup": 2, "min_runs": 5, "min_seconds": 0.2}
_BEYOND_LINEAR = 1.15  # more threads bring more cache too, and one process may be a slow one
_HEATS = ((4, 1.2), (2, 1.05))  # of closer looks: how many, and how far behind the leader a best case may be
_WORTH_MEASURING = 1.05
_MAX_FINALISTS = 3

Steps = Iterator[list[str]]


@dataclass(eq=False)
class Candidate:
    tasks: VariantTasks
    result: VariantResult
    stage: Stage = Stage.NOT_RUN
    reason: str | None = None  # why it went no further, where its status does not say
    quick: list[str] = field(default_factory=list)

    @property
    def variant(self) -> Variant:
        return self.tasks.variant

    @property
    def threads(self) -> int:
        return self.result.threads or 1

    @property
    def is_alive(self) -> bool:
        return self.result.status in (Status.OK, Status.UNCHECKED) and not self.result.emulated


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
        self.bounds: dict[str, float] = {}  # by id: the least that each could take
        self._untimed: list[Candidate] = []
        self._form_families()

    def steps(self) -> Steps:
        yield from self._load()
        yield from self._check()
        yield from self._anchor()
        while True:
            yield from self._explore()
            for places, margin in _HEATS:
                yield from self._narrow(places, margin)
            yield from self._measure()
            # A rival that ruled others out may since have failed, or proved slower.
            if all(map(self._out_of_reach, self._untimed)):
                break
        self._judge_quick_timings()

    def ranked(self, status: Status = Status.OK) -> list[Candidate]:
        timed = [each for each in self.candidates if each.is_alive and each.result.latency_ms]
        return sorted((each for each in timed if each.result.status is status), key=lambda each: median_ms(each.result))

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
                    gain = each.threads / anchor.threads * _BEYOND_LINEAR
                    self.bounds[each.variant.id] = best_case_ms(anchor.result) / gain
                    self._untimed.append(each)

    def _explore(self) -> Steps:
        """The most promising first, since each timing may rule out more."""
        for each in sorted(self._untimed, key=lambda each: self.bounds[each.variant.id]):
            if rival := self._out_of_reach(each):
                each.reason = f"even with a linear gain from its threads, it cannot catch up with {rival.variant.id}"
            else:
                self._untimed.remove(each)
                each.reason = None
                yield from self._time([each], _FIRST_LOOK)

    def _out_of_reach(self, untimed: Candidate) -> Candidate | None:
        """A rival that is less accurate or larger does not count, since both may be on the frontier."""
        rival = next((other for other in self.ranked() if covers(other.result, untimed.result)), None)
        return rival if rival and median_ms(rival.result) < self.bounds[untimed.variant.id] else None

    def _narrow(self, places: int, margin: float) -> Steps:
        ranked = self.ranked()
        close = [each for each in ranked if best_case_ms(each.result) <= margin * median_ms(ranked[0].result)][:places]
        yield from self._time([each for each in close if each.stage is Stage.TIMED and len(close) > 1], _CLOSER_LOOK)

    def _measure(self) -> Steps:
        """The leader's quick timings flatter it, since they chose it. If it fails or falls back, the next is up."""
        for each in [each for each in self.ranked() if each.stage is Stage.TIMED]:
            finalists = sum(other.stage is Stage.MEASURED for other in self.candidates)
            winner, limit = self.winner, each.variant.gates.max_latency_ms
            if winner and (finalists >= _MAX_FINALISTS or not _is_ahead(each.result, winner.result)):
                break
            if limit is None or not finalists or best_case_ms(each.result) <= limit:
                yield each.tasks.timings
                each.result, each.stage = self._staged.read(each.tasks), Stage.MEASURED

    def _judge_quick_timings(self) -> None:
        for each in self.ranked():
            limit = each.variant.gates.max_latency_ms
            if each.stage is Stage.TIMED and limit is not None and median_ms(each.result) > limit:
                each.result.status = Status.GATE_FAILED
                each.result.error = f"in quick timings, the median latency is above {limit:g} ms (max_latency_ms)"

    def _time(self, candidates: Iterable[Candidate], limits: dict[str, float]) -> Steps:
        chosen = list(candidates)
        for each in chosen:
            # A vendor's runner gives a mean with the first run in it, which a few runs would inflate.
            own = {} if runtime_named(each.variant.runtime).vendor_runner else limits
            each.quick.append(self._staged.quick_timing(each.tasks, self._checked[each].tasks, own, len(each.quick)))
        yield [each.quick[-1] for each in chosen]
        self._update(chosen, Stage.TIMED)

    def _update(self, candidates: list[Candidate], stage: Stage) -> None:
        for each in candidates:
            own = each.tasks
            tasks = dataclasses.replace(self._checked[each].tasks, variant=own.variant, configure=own.configure)
            judged = dataclasses.replace(_unjudged(tasks), gate=None if stage is Stage.LOADED else tasks.gate)
            each.result, each.stage = self._staged.read(dataclasses.replace(judged, timings=each.quick)), stage


def _unjudged(tasks: VariantTasks) -> VariantTasks:
    """For reading a variant part of the way. Only a full timing judges the latency."""
    gates = tasks.variant.gates.model_copy(update={"max_latency_ms": None})
    return dataclasses.replace(tasks, variant=dataclasses.replace(tasks.variant, gates=gates), gate=None, timings=[])


def _fewest_and_fastest(candidate: Candidate) -> tuple[bool, int, bool]:
    return candidate.variant.cores == "little", candidate.threads, candidate.variant.cores != "big"


def _is_ahead(challenger: VariantResult, winner: VariantResult) -> bool:
    return median_ms(challenger) * _WORTH_MEASURING < median_ms(winner)
