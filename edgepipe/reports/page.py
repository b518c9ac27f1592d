"""report.html."""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib import resources
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from edgepipe.errors import some_of
from edgepipe.reports import charts
from edgepipe.reports.cells import TEXT_COLUMNS, filled_columns, metrics_of, plain_cells
from edgepipe.reports.headline import findings, grouped, headline
from edgepipe.reports.remarks import notes, problems
from edgepipe.reports.stored import Part, Report
from edgepipe.results.document import VariantResult, Verdict

MOST_HISTORIES = 40


class Figure(NamedTuple):
    title: str
    svg: Markup
    legend: tuple[str, ...] = ()  # by the numbers beside its points


def as_html(report: Report) -> str:
    folder = resources.files("edgepipe.templates") / "report"
    page, style, script = ((folder / name).read_text("utf-8") for name in ("page.html.j2", "style.css", "sort.js"))
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    variants = [(run.name, each) for run in report.documents for each in run.variants]
    metrics = metrics_of([each for _, each in variants])
    several = len(report.parts) > 1
    rows = [{"experiment": name if several else None} | plain_cells(each, metrics) for name, each in variants]
    budget = max(4, MOST_HISTORIES // len(report.parts))
    return environment.from_string(page).render(
        report=report,
        style=Markup(style),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        headline=headline(report.documents),
        findings=grouped(findings(report.documents)),
        columns=filled_columns(rows),
        text_columns=TEXT_COLUMNS,
        rows=list(zip(rows, (_sort_keys(each) for _, each in variants), strict=True)),
        comparisons=lambda part: list(_comparisons(part)),
        histories=lambda part: list(_histories(part, budget)),
        history_budget=budget,
        layers=lambda part: list(_layers(part)),
        notes=notes,
        problems=problems,
        events=_events,
        as_json=lambda data: json.dumps(data, indent=2, ensure_ascii=False),
    )


def _sort_keys(variant: VariantResult) -> dict[str, float | None]:
    """For the columns whose text does not start with their number."""
    latency, judged = variant.latency_ms, variant.regression
    return {
        "size": variant.model.bytes if variant.model else None,
        "median ms": latency.median if latency else None,
        "verdict": list(Verdict).index(judged.verdict) if judged else None,
    }


def _comparisons(part: Part) -> Iterator[Figure]:
    """By device, and only of what may be ranked."""
    variants = part.document.variants
    ranked = [each for each in variants if each.latency_ms and not (each.emulated or each.latency_ms.is_upper_bound)]
    for device in dict.fromkeys(each.device for each in ranked):
        own = [each for each in ranked if each.device == device]
        yield Figure(f"{device}: median latency, and the range of its processes", charts.latency_chart(own))
        if scored := [each for each in own if each.accuracy and each.accuracy.cosine is not None]:
            legend = tuple(each.id.partition("/")[2] for each in scored)
            yield Figure(f"{device}: accuracy against latency", charts.tradeoff_chart(scored), legend)


def _histories(part: Part, most: int) -> Iterator[Figure]:
    """Of this run's series, the gravest first."""
    current = [each for each in part.history.series if each.readings[-1].run_id == part.run.run_id]
    current.sort(key=lambda each: list(Verdict).index(each.readings[-1].verdict or Verdict.NO_BASELINE))
    for trend in current[:most]:
        medians = [each.median_ms for each in trend.readings if each.median_ms is not None]
        cosines = [each.cosine for each in trend.readings if each.cosine is not None]
        if len(medians) > 1:
            yield Figure(f"{trend.id}: latency, ms", charts.history_chart(trend, part.history.events, "median_ms"))
        if cosines and max(cosines) - min(cosines) > 1e-4:
            yield Figure(f"{trend.id}: cosine", charts.history_chart(trend, part.history.events, "cosine"))


def _layers(part: Part) -> Iterator[Figure]:
    emulated = {each.id for each in part.document.variants if each.emulated}
    for name, layers in part.times.items():
        for unit in dict.fromkeys(each["unit"] for each in layers):
            title = f"{name}: slowest layers" + " (emulated)" * (name in emulated)
            yield Figure(title, charts.layers_chart([each for each in layers if each["unit"] == unit], "time", unit))
    for name, layers in part.errors.items():
        yield Figure(
            f"{name}: layers that add most error", charts.layers_chart(layers, "rise", "rise of the relative error")
        )


def _events(part: Part) -> Iterator[tuple[str, str]]:
    for each in reversed(part.history.events):
        changed = each.changes and f"changed: {some_of(change.what for change in each.changes)}"
        regressed = each.regressed and f"regressed: {some_of(each.regressed)}"
        yield each.run_id, "; ".join(map(str, filter(None, (each.git and f"commit {each.git}", changed, regressed))))
