"""After the timings, one more process for each variant, with its runtime's profiler on."""

import dataclasses
import statistics

from edgepipe.engine.result import Outcome
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.task import Json, Task
from edgepipe.manifest.variants import Variant
from edgepipe.planning.plan import Plan
from edgepipe.planning.variants import VariantTasks
from edgepipe.profiling.document import VariantProfile
from edgepipe.profiling.layers import add_shares, by_type, layers_of_runs, layers_of_vendor
from edgepipe.profiling.profiler import Call, find_profiler
from edgepipe.results.document import VariantResult
from edgepipe.results.latency import is_disturbed
from edgepipe.runtimes.registry import runtime_named

_CLOCKS_DIFFER = 1.01
_ROUNDING_MS = 0.001


def run_passes(plan: Plan, scheduler: Scheduler) -> None:
    timings = [(each.variant, scheduler.outcomes[each.timings[0]]) for each in plan.variants if each.timings]
    scheduler.run(
        _profiling(timing.task, variant) for variant, timing in timings if timing.result.value and not _why_not(variant)
    )


def _task_id(variant: Variant) -> str:
    return f"profile {variant.id}"


def _profiling(timing: Task, variant: Variant) -> Task:
    """A timing like the others, so it is alone on a cool device and its output is checked. Records take memory."""
    protocol = timing.params["protocol"] | {"profile": True, "min_seconds": 0}
    return dataclasses.replace(timing, id=_task_id(variant), params=timing.params | {"protocol": protocol})


def _why_not(variant: Variant) -> str | None:
    profiler = find_profiler(variant.runtime)
    if profiler is None:
        return f"{variant.runtime} does not tell the times of its layers"
    if runtime_named(variant.runtime).backend_named(variant.backend) not in profiler.backends:
        return f"{variant.runtime}'s layers are not timed on {variant.backend}, since {profiler.why_no_others}"
    return None


def read_profile(
    plan: Plan, tasks: VariantTasks, result: VariantResult, outcomes: dict[str, Outcome]
) -> VariantProfile:
    profile = VariantProfile(result.id, emulated=result.emulated)
    outcome = outcomes.get(_task_id(tasks.variant))
    if result.layers and result.latency_ms:
        profile.layers, profile.throttled = layers_of_vendor(result.layers), result.latency_ms.throttled
        profile.runs, profile.note = 1, "these come from one detailed run before the timing, which was not warmed up"
    elif outcome and outcome.succeeded:
        probe = plan.devices.get(result.id) or plan.devices[result.device]
        _add_pass(profile, outcome, result, outcomes[probe].result.value["facts"])
    elif outcome:
        profile.why_none = "the profiling pass failed"
    elif result.error and not result.latency_ms:
        profile.why_none = f"it was not timed ({result.status})"
    else:
        profile.why_none = _why_not(tasks.variant) or "it was not timed"
    profile.totals = add_shares(profile.layers)
    profile.types = by_type(profile.layers, profile.totals)
    return profile


def _add_pass(profile: VariantProfile, outcome: Outcome, result: VariantResult, facts: Json) -> None:
    profiler, report = find_profiler(result.runtime), outcome.result.value
    assert profiler
    runs = profiler.read(report["profile"]) if report["profile"] else []
    untimed, timed = 1 + outcome.task.params["protocol"]["warmup"], len(report["samples_ms"])
    if not any(runs):
        profile.why_none = f"{result.runtime} cannot tell: {profiler.why_nothing}"
    elif len(runs) != untimed + timed:
        profile.why_none = f"{result.runtime} recorded {len(runs)} of {untimed + timed} runs, so its record is not used"
    elif any(_exceeds(*pair) for pair in zip(runs[untimed:], report["samples_ms"], strict=True)):
        profile.why_none = f"{result.runtime} gave its layers more time than the whole run took, so it is not believed"
    else:
        profile.layers, profile.runs, profile.note = layers_of_runs(runs[untimed:]), timed, profiler.note
        profile.profiled_run_ms = statistics.median(report["samples_ms"])
        cores = len(report["cpus"] or range(facts["cores"]))
        profile.disturbed = is_disturbed(report["waiting_share"], result.threads or 1, cores)
        profile.throttled = report["conditions"]["throttled"]


def _exceeds(calls: list[Call], run_ms: float) -> bool:
    """As it would if a release changed its unit, or counted a layer twice. Each call may be rounded up."""
    return sum(call.milliseconds for call in calls) > run_ms * _CLOCKS_DIFFER + len(calls) * _ROUNDING_MS
