"""The table at the end of a run, and what goes with it."""

import collections
import math
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from edgepipe.cli.output import printable, size, table
from edgepipe.errors import some_of
from edgepipe.results.document import Document, Status, VariantResult
from edgepipe.results.record import RESULTS_FILE
from edgepipe.runtimes.runtime import QUANTIZED

_COLOURS = {Status.OK: "green", Status.UNCHECKED: "yellow", Status.GATE_FAILED: "red", Status.FAILED: "red"}
_LEFT = ("variant", "status")


def summary(document: Document) -> str:
    parts = [_table(document), "\n".join(_notes(document)), *_problems(document), "\n".join(_places(document))]
    return "\n" + "\n\n".join(filter(None, parts))


def _floored(value: float, digits: int) -> str:
    """Rounded down, so that nothing short of a threshold is shown as on it. Float noise aside."""
    return f"{math.floor(value * 10**digits + 1e-3) / 10**digits:.{digits}f}"


def _milliseconds(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def cells_of(variant: VariantResult, metrics: list[str]) -> dict[str, str | None]:
    model, accuracy, latency = variant.model, variant.accuracy, variant.latency_ms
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
        "in int8": no_share if share is None else f"{_floored(100 * share, 0)}%",
        "cosine": _floored(accuracy.cosine, 4) if accuracy and accuracy.cosine is not None else None,
        "agreement": None if agreement is None else f"{_floored(100 * agreement, 1)}%",
        **{f"{name} ": f"{scores[name]:.4g}" if name in scores else None for name in metrics},
        "median ms": "<" * latency.is_upper_bound + _milliseconds(latency.median) if latency else None,
        "interval": f"{_milliseconds(latency.low)}-{_milliseconds(latency.high)}" if latency and several else None,
        "speed-up": no_speedup if variant.speedup is None else f"{variant.speedup:.2f}x",
        "status": click.style(variant.status.value, fg=_COLOURS.get(variant.status)),
    }


def _table(document: Document) -> str:
    if not document.variants:
        return ""
    metrics = list({name: None for each in document.variants if each.accuracy for name in each.accuracy.metrics})
    rows = [cells_of(variant, metrics) for variant in document.variants]
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    header = [click.style(column.strip(), bold=True) for column in columns]
    align = "".join("<" if column in _LEFT else ">" for column in columns)
    return table([header, *([row[column] or "-" for column in columns] for row in rows)], align)


def _notes(document: Document) -> Iterator[str]:
    if accuracy := next((each.accuracy for each in document.variants if each.accuracy), None):
        data = "real samples" if accuracy.data == "real" else "seeded random inputs (name real ones as `evaluation`)"
        scores = ", ".join(f"{name} {value:.4g}" for name, value in accuracy.reference.items())
        own_scores = f" It scores {scores}." if scores else ""
        basis = "against the float model," if accuracy.outputs else "scored"
        yield f"Accuracy is {basis} on {accuracy.samples} {data}.{own_scores}"
    if baselines := list(document.speedup_baselines.values()):
        yield f"Speed-up is against {', '.join(baselines)}."
    if document.run_dir is None and any(each.status is Status.UNCHECKED for each in document.variants):
        yield "`build` checks no accuracy; `run` does."
    yield from map(printable, document.notes)


def _problems(document: Document) -> Iterator[str]:
    """Each message once, however many variants it stopped."""
    for failure in document.failures:
        log = f"\nlog: {failure.log}" if failure.log else ""
        yield _problem(f"{failure.task} failed", failure.message + log, "red")
    reported = {failure.message for failure in document.failures}
    verdicts = collections.defaultdict(list)
    for variant in document.variants:
        if variant.error and variant.error not in reported:
            verdicts[variant.status, variant.error].append(variant.id)
    for (status, message), ids in verdicts.items():
        yield _problem(f"{some_of(ids, 4)}: {status}", message, _COLOURS.get(status))


def _problem(heading: str, message: str, colour: str | None) -> str:
    return f"{click.style(printable(heading), fg=colour, bold=True)}\n{textwrap.indent(printable(message), '  ')}"


def _places(document: Document) -> Iterator[str]:
    counts = ", ".join(f"{count} {state}" for state, count in document.tasks.items() if count or state == "ran")
    yield f"Tasks:   {counts}, in {document.seconds:.1f} s"
    if document.steps_dir:
        yield f"Steps:   {document.steps_dir}"
    if document.models_dir:
        yield f"Models:  {document.models_dir}"
    if folder := next(filter(None, (each.runner_dir for each in document.variants)), None):
        yield f"Runners: {Path(folder).parents[1]}"
    if document.run_dir:
        yield f"Results: {document.run_dir}/{RESULTS_FILE}"
