"""A variant's figures as text, the same in the terminal and in every report."""

import math

from edgepipe.results.document import VariantResult
from edgepipe.runtimes.runtime import QUANTIZED
from edgepipe.sizes import size

TEXT_COLUMNS = ("experiment", "variant", "status", "verdict")


def floored(value: float, digits: int) -> str:
    """Rounded down, so that nothing short of a threshold is shown as on it. Float noise aside."""
    return f"{math.floor(value * 10**digits + 1e-3) / 10**digits:.{digits}f}"


def milliseconds(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def metrics_of(variants: list[VariantResult]) -> list[str]:
    return list({name: None for each in variants if each.accuracy for name in each.accuracy.metrics})


def plain_cells(variant: VariantResult, metrics: list[str]) -> dict[str, str | None]:
    """By column. That of a metric ends in a space, so that it can share another's name."""
    model, accuracy, latency, judged = variant.model, variant.accuracy, variant.latency_ms, variant.regression
    share = model.int8_share if model and variant.precision in QUANTIZED else None
    no_share = "?" if variant.precision in QUANTIZED and variant.backend_used else None
    agreement, scores = (accuracy.agreement, accuracy.metrics) if accuracy else (None, {})
    several = latency and len(latency.means or latency.samples) > 1
    doubts = {"emulated": variant.emulated and bool(latency or accuracy)}
    doubts |= {"throttled": latency.throttled, "disturbed": latency.disturbed} if latency else {}
    no_speedup = next((word for word, holds in doubts.items() if holds), None)
    return {
        "variant": variant.id,
        "size": size(model.bytes) if model else None,
        "in int8": no_share if share is None else f"{floored(100 * share, 0)}%",
        "cosine": floored(accuracy.cosine, 4) if accuracy and accuracy.cosine is not None else None,
        "agreement": None if agreement is None else f"{floored(100 * agreement, 1)}%",
        **{f"{name} ": f"{scores[name]:.4g}" if name in scores else None for name in metrics},
        "median ms": "<" * latency.is_upper_bound + milliseconds(latency.median) if latency else None,
        "interval": f"{milliseconds(latency.low)}-{milliseconds(latency.high)}" if latency and several else None,
        "speed-up": no_speedup if variant.speedup is None else f"{variant.speedup:.2f}x",
        "status": variant.status.value,
        "change": f"{judged.change:+.1%}" if judged and judged.change is not None else None,
        "verdict": judged.verdict.words if judged else None,
    }


def filled_columns(rows: list[dict[str, str | None]]) -> list[str]:
    """A first run has nothing to say in the last."""
    return [
        column for column in (rows[0] if rows else ()) if any(row[column] not in (None, "no baseline") for row in rows)
    ]
