"""A variant in a search, and all that its timings have shown."""

from dataclasses import dataclass, field

from edgepipe.manifest.variants import Variant
from edgepipe.planning.variants import VariantTasks
from edgepipe.results.document import Status, VariantResult
from edgepipe.tuning.document import Stage
from edgepipe.tuning.ranking import best_case_ms, fastest_run_ms, is_held_up, least_ms, median_ms

_BEYOND_LINEAR = 1.15  # more threads bring more cache too


@dataclass(eq=False)
class Candidate:
    tasks: VariantTasks
    result: VariantResult
    stage: Stage = Stage.NOT_RUN
    reason: str | None = None  # why it went no further, where its status does not say
    anchor: "Candidate | None" = None  # the same on the fewest threads, which bounds what more of them can do
    quick: dict[str, VariantResult] = field(default_factory=dict)  # each process, by its task
    full: list[VariantResult] = field(default_factory=list)  # each process of the whole protocol
    measurements: int = 0
    retries: int = 0  # in processes

    @property
    def variant(self) -> Variant:
        return self.tasks.variant

    @property
    def threads(self) -> int:
        return self.result.threads or 1

    @property
    def is_alive(self) -> bool:
        return self.result.status in (Status.OK, Status.UNCHECKED) and not self.result.emulated

    @property
    def witness(self) -> "Candidate":
        """Whose timings speak for it."""
        return self.anchor if self.anchor and not self.quick else self

    @property
    def likely_ms(self) -> float:
        """What it is ranked by. Where it was held up, its fastest run is the better guess."""
        seen = [*self.full, *self.quick.values()] if is_held_up(self.result) else []
        return min([median_ms(self.result), *(fastest_run_ms(each) for each in seen if each.latency_ms)])

    @property
    def bound_ms(self) -> float:
        """What a linear gain from its threads would give."""
        return best_case_ms(self.anchor.result) / self._gain if self.anchor else 0

    @property
    def least_ms(self) -> float:
        """The least that it may take on a quiet device."""
        # Short bursts may really be faster, so quick timings that two measurements contradict no longer count.
        seen = [*self.full, *(self.quick.values() if self.measurements < 2 else ())]
        clean = [each for each in seen if not is_held_up(each)]
        if not self.anchor:
            return least_ms(clean) if clean else max(map(best_case_ms, seen), default=0)
        # One thread that is held up stalls the others, so their times then bound nothing.
        bound = self.anchor.least_ms / self._gain
        return min(max(least_ms(clean), bound), *map(median_ms, clean)) if clean else bound

    @property
    def _gain(self) -> float:
        return self.threads / (self.anchor or self).threads * _BEYOND_LINEAR
