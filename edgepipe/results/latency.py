"""Statistics of timings. Processes differ more than runs within one, so the process is the unit."""

import statistics

from edgepipe.results.document import Latency, Status, VariantResult

P90_SAMPLES = 64


def summarize(samples: list[list[float]]) -> Latency:
    medians = [statistics.median(process) for process in samples]
    pooled = [sample for process in samples for sample in process]
    p90 = statistics.quantiles(pooled, n=10, method="inclusive")[-1] if len(pooled) >= P90_SAMPLES else None
    return Latency(statistics.median(medians), p90, min(medians), max(medians), samples)


def add_speedups(variants: list[VariantResult]) -> dict[str, str]:
    """Against the first fp32 variant that passed on the same device. Returns that one's id for each device."""
    baselines: dict[str, tuple[str, float]] = {}
    ranked = [(each, each.latency_ms) for each in variants if each.status is Status.OK and not each.emulated]
    for variant, latency in ranked:
        if latency and variant.precision == "fp32":
            baselines.setdefault(variant.device, (variant.id, latency.median))
    for variant, latency in ranked:
        if latency and variant.device in baselines:
            variant.speedup = baselines[variant.device][1] / latency.median
    return {device: baseline for device, (baseline, _) in baselines.items()}
