"""Each series over time, and the runs where an input changed."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

from edgepipe.history.changes import Change, find_changes
from edgepipe.history.runs import Run
from edgepipe.history.verdicts import Seen
from edgepipe.manifest.patterns import matches
from edgepipe.results.document import Status, Verdict


@dataclass
class Reading:
    run_id: str
    status: Status
    verdict: Verdict | None
    median_ms: float | None  # None where it was emulated, throttled, disturbed or not timed
    cosine: float | None


@dataclass
class Trend:
    id: str
    device_id: str | None
    label: str  # the id, and what tells it from other series with that id
    readings: list[Reading]


@dataclass
class Event:
    run_id: str
    git: str | None
    changes: list[Change]
    regressed: list[str]


@dataclass
class History:
    name: str
    runs: int
    series: list[Trend]
    events: list[Event]


def trace(name: str, runs: Sequence[Run], only: Sequence[str] = ()) -> History:
    """`runs` is oldest first."""
    trends: dict[tuple[str, object], Trend] = {}
    latest: dict[tuple[str, str | None], Trend] = {}
    previous: dict[str | None, Run] = {}
    wanted = {each.id for run in runs for each in run.variants}
    wanted = {each for each in wanted if not only or any(matches(each, pattern) for pattern in only)}
    events = []
    for run in runs:
        pipeline, regressed = run.provenance.pipeline, []
        for variant in run.variants:
            if variant.id not in wanted or variant.status is Status.SKIPPED:
                continue
            # One that failed has no series of its own.
            trend = None if variant.latency_ms else latest.get((variant.id, pipeline))
            if (
                trend is None
                and (trend := trends.get(key := (variant.id, (pipeline, Seen(run, variant).series)))) is None
            ):
                trend = trends[key] = Trend(variant.id, variant.device_id, _details(run, variant.device_id), [])
            latest[variant.id, pipeline] = trend
            latency, verdict = variant.latency_ms, variant.regression.verdict if variant.regression else None
            is_sound = latency and not (variant.emulated or latency.disturbed or latency.throttled)
            median = latency.median if latency and is_sound else None
            cosine = variant.accuracy.cosine if variant.accuracy else None
            trend.readings.append(Reading(run.run_id, variant.status, verdict, median, cosine))
            regressed += [variant.id] * (verdict is Verdict.REGRESSED)
        changes = find_changes(previous[pipeline], run) if pipeline in previous else []
        previous[pipeline] = run
        if changes or regressed:
            events.append(
                Event(run.run_id, str(run.provenance.git) if run.provenance.git else None, changes, regressed)
            )
    counts = collections.Counter(each.id for each in trends.values())
    for each in trends.values():
        each.label = f"{each.id} ({each.label})" if counts[each.id] > 1 else each.id
    order = list(counts)
    return History(name, len(runs), sorted(trends.values(), key=lambda each: order.index(each.id)), events)


def _details(run: Run, device_id: str | None) -> str:
    protocol = run.provenance.benchmark
    shape = f"{protocol.get('processes', 0):g}x{protocol.get('min_runs', 0):g} runs"
    return ", ".join(filter(None, (run.provenance.pipeline, device_id and f"device {device_id[:6]}", shape)))
