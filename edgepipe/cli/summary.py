"""The table at the end of a run, and what goes with it."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from edgepipe.cli.output import printable, table
from edgepipe.reports.cells import TEXT_COLUMNS, filled_columns, metrics_of, plain_cells
from edgepipe.reports.headline import BAD, DOUBTFUL, GOOD, findings, grouped, headline
from edgepipe.reports.remarks import notes, problems
from edgepipe.results.document import REPORT_FILE, RESULTS_FILE, Document, PipelineRun, VariantResult, Verdict

_COLOURS = {
    **dict.fromkeys((GOOD, "ok", "improved"), "green"),
    **dict.fromkeys((DOUBTFUL, "unchecked", "inconclusive", "vanished"), "yellow"),
    **dict.fromkeys((BAD, "gate_failed", "failed", "regressed"), "red"),
}


def summary(result: Document | PipelineRun) -> str:
    runs, parts = result.runs if isinstance(result, PipelineRun) else [result], []
    for run in runs:
        parts += [click.style(run.name, bold=True)] * (run is not result)
        parts += [_table(run), "\n".join(map(printable, notes(run)))]
        parts += [_problem(heading, message, status) for heading, message, status in problems(run)]
        parts += ["\n".join(_products(run))] * (run is not result)
    parts += ["\n".join(_verdict(runs)), "\n".join(_places(result))]
    return "\n" + "\n\n".join(filter(None, parts))


def coloured(word: str) -> str:
    return click.style(word, fg=_COLOURS.get(word))


def cells_of(variant: VariantResult, metrics: list[str]) -> dict[str, str | None]:
    return plain_cells(variant, metrics) | {"status": coloured(variant.status)}


def grid(rows: list[dict[str, str | None]], text_columns: tuple[str, ...] = TEXT_COLUMNS) -> str:
    """Without the columns that say nothing."""
    if not (columns := filled_columns(rows)):
        return ""

    def cell(column: str, text: str | None) -> str:
        return coloured(text) if text and column in ("status", "verdict") else printable(text or "-")

    header = [click.style(printable(column.strip()), bold=True) for column in columns]
    align = "".join("<" if column in text_columns else ">" for column in columns)
    return table([header, *([cell(column, row[column]) for column in columns] for row in rows)], align)


def _table(document: Document) -> str:
    metrics = metrics_of(document.variants)
    return grid([plain_cells(variant, metrics) for variant in document.variants])


def _problem(heading: str, message: str, status: str) -> str:
    styled = click.style(printable(heading), fg=_COLOURS.get(status), bold=True)
    return f"{styled}\n{textwrap.indent(printable(message), '  ')}"


def _verdict(runs: list[Document]) -> Iterator[str]:
    judged = {each.regression.verdict for run in runs for each in run.variants if each.regression}
    found = grouped(findings(runs))
    if found or judged - {Verdict.NO_BASELINE} or (judged and len(runs) > 1):
        tone, sentence = headline(runs)
        yield click.style(sentence, fg=_COLOURS[tone], bold=True)
    yield from (f"  {printable(each.subject)} {coloured(each.word)}: {printable(each.reason)}" for each in found)
    if Verdict.REGRESSED in judged:
        yield "`edgepipe compare previous` shows what changed. `edgepipe baseline latest` accepts it."


def _products(document: Document) -> Iterator[str]:
    if document.steps_dir:
        yield f"Steps:   {document.steps_dir}"
    if document.models_dir:
        yield f"Models:  {document.models_dir}"
    if folder := next(filter(None, (each.runner_dir for each in document.variants)), None):
        yield f"Runners: {Path(folder).parents[1]}"
    if document.run_dir:
        yield f"Results: {document.run_dir}/{RESULTS_FILE}"


def _places(result: Document | PipelineRun) -> Iterator[str]:
    counts = ", ".join(f"{count} {state}" for state, count in result.tasks.items() if count or state == "ran")
    yield f"Tasks:   {counts}, in {result.seconds:.1f} s"
    if isinstance(result, Document):
        yield from _products(result)
    if result.run_dir and Path(result.run_dir, REPORT_FILE).expanduser().exists():
        yield f"Report:  {result.run_dir}/{REPORT_FILE}"
