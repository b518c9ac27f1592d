"""What a reader must know to trust the table."""

import statistics
from collections.abc import Iterator

from edgepipe.engine.result import Outcome
from edgepipe.engine.task import OUT
from edgepipe.errors import some_of
from edgepipe.planning.data import CALIBRATION_FILES, EVALUATION_FILES
from edgepipe.planning.plan import Plan
from edgepipe.results.document import Status, VariantResult
from edgepipe.runtimes.registry import runtime_named
from edgepipe.runtimes.runtime import QUANTIZED

_WIDE_SPREAD = 1.25


def collect_notes(plan: Plan, outcomes: dict[str, Outcome], variants: list[VariantResult]) -> list[str]:
    from_tasks = [note for task in plan.noting for note in (outcomes[task].result.value or {}).get("notes", ())]
    return list(
        dict.fromkeys([*from_tasks, *_converted(plan), *_overlap(outcomes), *_timing(variants), *_slower(variants)])
    )


def _converted(plan: Plan) -> Iterator[str]:
    if not (ready := plan.ready):
        return
    if ready.changed and not ready.imported:
        yield f"{ready.name} runs and is timed whole, whatever `model.outputs` chooses to check"
    floats = [each.variant for each in plan.variants if each.model and each.variant.precision not in QUANTIZED]
    if ids := [each.id for each in floats if ready.is_read_by(runtime_named(each.runtime)) and not each.untouched]:
        yield f"{ready.name} does not serve {some_of(ids, 4)} as it is, so it was converted anew through ONNX"


def _overlap(outcomes: dict[str, Outcome]) -> Iterator[str]:
    sets = [outcomes[task] for task in (CALIBRATION_FILES, EVALUATION_FILES) if task in outcomes]
    digests = [{blob.digest for blob in each.result.outputs[OUT].files.values()} for each in sets if each.succeeded]
    if len(digests) == 2 and (shared := digests[0] & digests[1]):
        yield f"{len(shared)} of {len(digests[1])} evaluation files also calibrate, which flatters int8"


def _slower(variants: list[VariantResult]) -> Iterator[str]:
    """Only where the processes' intervals do not meet."""
    sound = {
        each.id: each.latency_ms
        for each in variants
        if each.latency_ms and not (each.emulated or each.latency_ms.is_upper_bound)
    }
    for name, latency in sound.items():
        device, label, backend, precision, *rest = name.split("/")
        full = sound.get("/".join([device, label, backend, "fp32", *rest]))
        if precision in QUANTIZED and full and latency.low > full.high:
            yield f"{name} is slower than its fp32 on this device, by {latency.median / full.median - 1:.0%}"


def _slows_down(samples: list[float]) -> bool:
    third = len(samples) // 3
    return third >= 3 and statistics.median(samples[-third:]) > _WIDE_SPREAD * statistics.median(samples[:third])


def _emulated(variants: list[VariantResult]) -> Iterator[str]:
    """A device, or only some of its variants."""
    for device in dict.fromkeys(each.device for each in variants):
        timed = [each for each in variants if each.device == device and each.latency_ms]
        emulated = [each.id for each in timed if each.emulated]
        yield from [device] if len(emulated) == len(timed) > 0 else emulated


def _timing(variants: list[VariantResult]) -> Iterator[str]:
    timed = {each.id: each.latency_ms for each in variants if each.latency_ms}
    for runtime in dict.fromkeys(each.runtime for each in variants if each.latency_ms and each.latency_ms.means):
        yield f"{runtime} gives only each process's mean, with its first run in it; the median is over those means"
    if crowded := [name for name, latency in timed.items() if latency.disturbed]:
        yield f"other programs held up {some_of(crowded, 4)}, so the true latency is lower; run again when it is quiet"
    if hot := [name for name, latency in timed.items() if latency.throttled]:
        yield f"the device was throttled for {some_of(hot, 4)}; cool it, or raise benchmark.cool_seconds"
    if warm := [each.id for each in variants if any(process["still_hot"] for process in each.conditions)]:
        yield f"the device had not cooled to benchmark.cool_below_c for {some_of(warm, 4)}, and may have run slower"
    if emulated := list(_emulated(variants)):
        yield f"emulated: {some_of(emulated)}. Such latencies say nothing of real hardware"
    if untimed := [each.id for each in variants if each.emulated and each.status is Status.OK and not each.latency_ms]:
        yield f"{some_of(untimed, 4)} ran on the vendor's emulator, which shows accuracy and no latency"
    steady = {name: each for name, each in timed.items() if not each.is_upper_bound}
    if slowing := [name for name, each in steady.items() if each.samples and all(map(_slows_down, each.samples))]:
        yield f"{some_of(slowing, 4)} slowed down by over 25% within each process, as a device does when it heats up"
    if spread := [name for name, each in steady.items() if each.high > _WIDE_SPREAD * each.low]:
        yield f"processes disagree by over 25% on {some_of(spread, 4)}; quiet the device, or raise benchmark.processes"
