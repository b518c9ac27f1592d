"""Trends and comparisons in the terminal."""

import itertools
import statistics
from collections.abc import Callable, Iterator

import click

from edgepipe.cli.output import printable
from edgepipe.cli.summary import coloured, grid
from edgepipe.errors import some_of
from edgepipe.history.comparison import Difference, Pair, Side
from edgepipe.history.runs import Measured
from edgepipe.history.trends import History, Trend
from edgepipe.reports.cells import floored, milliseconds
from edgepipe.results.document import Verdict
from edgepipe.sizes import size

_BARS = "▁▂▃▄▅▆▇█"
_TREND_WIDTH = 30
_EVENTS_SHOWN = 10
_LONGEST_VALUE = 60


def history_summary(history: History) -> str:
    title = click.style(printable(f"{history.name}: {history.runs} runs"), bold=True)
    events = [
        {
            "run": each.run_id,
            "commit": each.git,
            "changed": some_of((change.what for change in each.changes), 3) or None,
            "regressed": some_of(each.regressed, 2) or None,
        }
        for each in history.events[-_EVENTS_SHOWN:]
    ]
    trends = grid([_trend(each) for each in history.series], ("variant", "trend", "last run", "status", "verdict"))
    return "\n\n".join(filter(None, (f"{title}\n{trends}", grid(events, ("run", "commit", "changed", "regressed")))))


def _trend(trend: Trend) -> dict[str, str | None]:
    last, medians = trend.readings[-1], [each.median_ms for each in trend.readings if each.median_ms is not None]
    return {
        "variant": trend.label,
        "runs": str(len(trend.readings)),
        "trend": _sparkline(medians) if len(medians) > 1 else None,
        "first ms": milliseconds(medians[0]) if medians else None,
        "best ms": milliseconds(min(medians)) if medians else None,
        "last ms": None if last.median_ms is None else milliseconds(last.median_ms),
        "cosine": None if last.cosine is None else floored(last.cosine, 4),
        "last run": last.run_id,
        "status": last.status.value,
        "verdict": last.verdict and last.verdict.words,
    }


def _sparkline(values: list[float]) -> str:
    """At least 20% high, so that noise looks flat."""
    width = min(len(values), _TREND_WIDTH)
    edges = [len(values) * step // width for step in range(width + 1)]
    levels = [statistics.median(values[start:end]) for start, end in itertools.pairwise(edges)]
    span = max(max(levels) - min(levels), 0.2 * min(levels))
    return "".join(_BARS[round((each - min(levels)) / span * (len(_BARS) - 1))] for each in levels)


def difference_summary(found: Difference) -> str:
    sides = "\n".join(
        printable(f"{letter}: {_side(side)}") for letter, side in (("A", found.before), ("B", found.after))
    )
    changes = [{"changed": each.what, "A": _cut(each.before), "B": _cut(each.after)} for each in found.changes]
    metrics = {name: None for each in found.variants for name in _scores(each.before) | _scores(each.after)}
    parts = (
        sides,
        grid(changes, ("changed", "A", "B")) or "No input, setting, tool or device fact changed.",
        grid([_pair(each, list(metrics)) for each in found.variants]),
        "\n".join(_reasons(found.variants)),
    )
    return "\n\n".join(filter(None, parts))


def _side(side: Side) -> str:
    return ", ".join(filter(None, (f"{side.name} {side.run_id}", side.git and f"commit {side.git}", side.how)))


def _cut(text: str | None) -> str | None:
    line = " ".join((text or "").split())
    return line[:_LONGEST_VALUE] + "…" * (len(line) > _LONGEST_VALUE) or None


def _scores(variant: Measured | None) -> dict[str, float]:
    return variant.accuracy.metrics if variant and variant.accuracy else {}


def _latency(variant: Measured) -> str | None:
    if not (latency := variant.latency_ms):
        return None
    return (
        "<" * (latency.disturbed or latency.throttled) + milliseconds(latency.median) + " (emulated)" * variant.emulated
    )


def _pair(pair: Pair, metrics: list[str]) -> dict[str, str | None]:
    def both(read: Callable[[Measured], str | None], always: bool = False) -> str | None:
        old, new = (read(each) if each else None for each in (pair.before, pair.after))
        return old if old == new and not (always and old) else f"{old or '-'} → {new or '-'}"

    def accuracy(name: str, text: Callable[[float], str]) -> str | None:
        return both(lambda each: None if (value := getattr(each.accuracy, name, None)) is None else text(value))

    def metric(name: str) -> str | None:
        return both(lambda each: f"{_scores(each)[name]:.4g}" if name in _scores(each) else None)

    judged = pair.regression
    return {
        "variant": pair.id,
        "size": both(lambda each: size(each.model.bytes) if each.model else None),
        "cosine": accuracy("cosine", lambda value: floored(value, 4)),
        "agreement": accuracy("agreement", lambda value: f"{floored(100 * value, 1)}%"),
        **{f"{name} ": metric(name) for name in metrics},
        "median ms": both(_latency, always=True),
        "change": None if judged.change is None else f"{judged.change:+.1%}",
        "status": both(lambda each: each.status.value),
        "verdict": judged.verdict.words,
    }


def _reasons(pairs: list[Pair]) -> Iterator[str]:
    for each in pairs:
        if each.regression.verdict is not Verdict.UNCHANGED:
            yield f"{printable(each.id)} {coloured(each.regression.verdict.words)}: {printable(each.regression.reason)}"
