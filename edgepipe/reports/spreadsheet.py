"""A report as CSV, with whole numbers and a row for each variant."""

import csv
import io
import re

from edgepipe.reports.cells import metrics_of
from edgepipe.reports.stored import Part, Report
from edgepipe.results.document import VariantResult


def as_csv(report: Report) -> str:
    metrics = metrics_of([each for run in report.documents for each in run.variants])
    rows = [_row(part, each, metrics) for part in report.parts for each in part.document.variants]
    rows += [
        {"name": run.name, "run_id": run.run_id, "variant": each, "verdict": "vanished"}
        for run in report.documents
        for each in run.vanished
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]) if rows else ["name", "run_id", "variant"])
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _row(part: Part, variant: VariantResult, metrics: list[str]) -> dict[str, object]:
    run, made, scores = part.run, part.run.provenance.git, variant.accuracy.metrics if variant.accuracy else {}

    def of(owner: object, *names: str, prefix: str = "", suffix: str = "") -> dict[str, object]:
        return {f"{prefix}{name}{suffix}": getattr(owner, name, None) for name in names}

    return {
        **of(run, "name", "run_id", "started"),
        **of(made, "commit", "dirty"),
        "variant": variant.id,
        **of(variant, "device", "device_id", "runtime", "backend", "precision", "threads", "status", "emulated"),
        **of(variant.model, "bytes", "int8_share"),
        **of(variant.accuracy, "data", "samples", "cosine", "agreement"),
        **{f"metric_{name}": scores.get(name) for name in metrics},
        **of(variant.latency_ms, "median", "low", "high", "p90", suffix="_ms"),
        **of(variant.latency_ms, "disturbed", "throttled"),
        **of(variant, "speedup", "load_ms", "peak_memory_mb"),
        **of(variant.regression, "verdict", "change", "baseline_ms", "reason"),
        "error": variant.error,
    }


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value
