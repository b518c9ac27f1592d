"""Charts as inline SVG, which the page styles. They need no script, so they show in any viewer."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence

import pygal
from markupsafe import Markup
from pygal.style import Style

from edgepipe.engine.task import Json
from edgepipe.history.trends import Event, Trend
from edgepipe.reports.cells import milliseconds
from edgepipe.results.document import Status, VariantResult, Verdict

_WIDTH, _ROW = 520, 24
_LAYERS_SHOWN = 15
_STYLE = Style(label_font_size=11, major_label_font_size=11, title_font_size=12, value_label_font_size=11)
_PLAIN = {"style": _STYLE, "js": [], "css": [], "no_prefix": True, "show_legend": False, "margin": 12, "max_scale": 6}


def latency_chart(variants: Sequence[VariantResult]) -> Markup:
    """Each median, on a line from the quickest process to the slowest."""
    timed = [(_short(each), each.latency_ms) for each in reversed(variants) if each.latency_ms]
    chart = _rows([name for name, _ in timed], 1.05 * max(each.high for _, each in timed), "latency, ms")
    for row, (name, each) in enumerate(timed):
        tip = f"{name}: {milliseconds(each.median)} ms ({milliseconds(each.low)}-{milliseconds(each.high)})"
        chart.add("", [(each.low, row), (each.high, row)], show_dots=False)
        chart.add("", [_dot(each.median, row, tip, "plain")], dots_size=4)
    return _svg(chart, "intervals")


def tradeoff_chart(variants: Sequence[VariantResult]) -> Markup:
    points = [
        (each, each.latency_ms.median, each.accuracy.cosine)
        for each in variants
        if each.latency_ms and each.accuracy and each.accuracy.cosine is not None
    ]
    lowest, slowest = min(0.995, *(cosine for *_, cosine in points)), max(median for _, median, _ in points)
    margin = (1 - lowest) * 0.12
    chart = pygal.XY(
        **_PLAIN,
        width=_WIDTH,
        height=260,
        stroke=False,
        dots_size=4,
        show_x_guides=True,
        x_title="latency, ms",
        y_title="cosine",
        print_labels=True,
        xrange=(0, slowest * 1.15),
        range=(lowest - margin, 1 + margin),
        value_formatter=lambda value: f"{value:.4g}" if value <= 1 + 1e-9 else "",
    )
    dots = [
        _dot(
            median,
            cosine,
            f"{each.id}: {milliseconds(median)} ms, cosine {cosine:.4f}",
            "plain" if each.status is Status.OK else "doubt",
        )
        | {"label": str(variants.index(each) + 1)}
        for each, median, cosine in points
    ]
    chart.add("", dots)
    return _svg(chart, "scatter")


def history_chart(trend: Trend, events: Sequence[Event], figure: str) -> Markup:
    """`figure` is median_ms or cosine. An upright line marks each run whose inputs had changed."""
    values = [getattr(each, figure) for each in trend.readings]
    known = [each for each in values if each is not None]
    margin = max(max(known) - min(known), 0.1 * max(known) if figure == "median_ms" else 0.004) * 0.25
    low, high, last = min(known) - margin, max(known) + margin, len(values) - 1
    chart = pygal.XY(
        **_PLAIN | {"max_scale": 4},
        width=_WIDTH,
        height=150,
        margin_right=40,
        range=(low, high),
        xrange=(-0.02 * last, 1.02 * last),
        value_formatter=lambda value: f"{value:.4g}",
    )
    days = {place: trend.readings[place].run_id for place in (0, last // 2, last)}
    chart.x_labels = [{"value": place, "label": f"{day[:4]}-{day[4:6]}-{day[6:8]}"} for place, day in days.items()]
    changed = {each.run_id: ", ".join(change.what for change in each.changes[:6]) for each in events if each.changes}
    dots = []
    for place, (reading, value) in enumerate(zip(trend.readings, values, strict=True)):
        if value is not None:
            tip = [
                reading.run_id,
                f"{value:.4g}",
                reading.verdict and reading.verdict.words,
                changed.get(reading.run_id),
            ]
            kind = {Verdict.REGRESSED: "bad", Verdict.IMPROVED: "good"}.get(reading.verdict or Verdict.UNCHANGED)
            dots.append(_dot(place, value, "\n".join(filter(None, tip)), kind or "plain"))
    chart.add("", dots, dots_size=3 if last < 40 else 2)
    # One series with gaps, since each series costs as much as a whole chart.
    marks = [
        point
        for place, reading in enumerate(trend.readings)
        if reading.run_id in changed
        for point in ((place, low), (place, high), (None, None))
    ]
    chart.add("", marks, show_dots=False, allow_interruptions=True)
    return _svg(chart, "history")


def layers_chart(layers: Sequence[Json], key: str, title: str) -> Markup:
    """Those with the greatest `key`."""
    worst = sorted(layers, key=lambda each: each[key])[-_LAYERS_SHOWN:]
    names = [str(each["name"]) for each in worst]
    chart = _rows(names, 1.05 * worst[-1][key] if worst[-1][key] > 0 else 1, title)
    for row, each in enumerate(worst):
        details = filter(None, (each["name"], each.get("type"), each.get("where"), f"{each[key]:.3g}"))
        value = max(each[key], 0)
        chart.add("", [(0, row), _dot(value, row, ", ".join(map(str, details)), "plain")], dots_size=0.1)
    return _svg(chart, "bars")


def _short(variant: VariantResult) -> str:
    return variant.id.partition("/")[2]


def _rows(names: list[str], highest: float, title: str) -> pygal.XY:
    chart = pygal.XY(
        **_PLAIN,
        width=_WIDTH,
        height=80 + _ROW * len(names),
        x_title=title,
        show_x_guides=True,
        xrange=(0, highest),
        range=(-0.6, len(names) - 0.4),
        x_value_formatter=lambda value: f"{value:.4g}",
    )
    chart.y_labels = [
        {"value": row, "label": name if len(name) <= 30 else f"…{name[-29:]}"} for row, name in enumerate(names)
    ]
    return chart


def _dot(x: float, y: float, tip: str, kind: str) -> dict[str, object]:
    return {"value": (x, y), "tooltip": tip, "node": {"class": f"dot {kind}"}}


def _svg(chart: pygal.XY, kind: str) -> Markup:
    """Without pygal's own styles, scripts and the data for those."""
    root = chart.render_tree()
    for parent in list(root.iter()):
        for child in list(parent):
            if (
                child.tag in ("defs", "desc")
                or not isinstance(child.tag, str)
                or (parent is root and child.tag == "title")
            ):
                parent.remove(child)
    root.attrib = {"viewBox": root.get("viewBox"), "class": f"chart {kind}", "role": "img"}
    return Markup(ET.tostring(root, encoding="unicode"))
