"""Statistics of timings. Processes differ more than runs within one, so the process is the unit."""

import statistics

from edgepipe.results.document import Latency, Status, VariantResult

P90_SAMPLES = 64
_RUNS_FOR_A_VERDICT = 10
_CROWDED = 0.1  # of the time that its threads wanted a core


def is_disturbed(waiting_share: float | None, threads: int, cores: int) -> bool:
    """With more threads than cores they wait for each other, and that is what was asked for."""
    return threads <= cores and (waiting_share or 0) > _CROWDED


def summarize(samples: list[list[float]], disturbed: bool = False, throttled: bool = False) -> Latency:
    medians = [statistics.median(process) for process in samples]
    pooled = [sample for process in samples for sample in process]
    p90 = statistics.quantiles(pooled, n=10, method="inclusive")[-1] if len(pooled) >= P90_SAMPLES else None
    latency = Latency(statistics.median(medians), p90, min(medians), max(medians), samples, disturbed, throttled)
    return _judged_by(latency, medians, len(pooled))


def summarize_means(means: list[float], runs: list[int], throttled: bool) -> Latency:
    latency = Latency(statistics.median(means), None, min(means), max(means), [], False, throttled, means, runs)
    return _judged_by(latency, means, sum(runs))


def _judged_by(latency: Latency, medians: list[float], runs: int) -> Latency:
    latency.medians = medians if runs >= _RUNS_FOR_A_VERDICT else []
    return latency


def add_speedups(variants: list[VariantResult]) -> dict[str, str]:
    """Against the first fp32 variant that passed on the same device. Returns that one's id for each device."""
    baselines: dict[str, tuple[str, Latency]] = {}
    ranked = [(each, each.latency_ms) for each in variants if each.status is Status.OK and not each.emulated]
    for variant, latency in ranked:
        if latency and variant.precision == "fp32":
            baselines.setdefault(variant.device, (variant.id, latency))
    for variant, latency in ranked:
        _, baseline = baselines.get(variant.device, (None, None))
        if latency and baseline and not (latency.is_upper_bound or baseline.is_upper_bound):
            variant.speedup = baseline.median / latency.median
    return {device: baseline for device, (baseline, _) in baselines.items()}
