"""What `tune` prints."""

import collections
import re
import textwrap
from collections.abc import Iterator

import click

from edgepipe.cli.output import printable, table
from edgepipe.cli.summary import cells_of, summary
from edgepipe.errors import some_of
from edgepipe.results.document import Status
from edgepipe.tuning.document import TUNE_FILE, DeviceTuning, Entrant, Stage, Tuning

_FIGURES = ("variant", "size", "in int8", "cosine", "agreement", "top1 ", "median ms")
_LEGEND = "~ is a quick timing. On the frontier, each is more accurate or smaller than the faster ones."


def tuning_summary(tuning: Tuning) -> str:
    parts = [part for device in tuning.devices for part in (_table(device), *_reasons(device))]
    parts += [_LEGEND] if any(device.winner for device in tuning.devices) else []
    parts += [*map(printable, tuning.notes), summary(tuning.run).strip()]
    parts[-1] += f"\nSearch:  {tuning.run.run_dir}/{TUNE_FILE}"
    parts += ["\n".join(_verdict(device)) for device in tuning.devices]
    if tuning.manifest_lines:
        parts.append(f"Keep these lines in the manifest:\n\n{printable(tuning.manifest_lines).rstrip()}")
    return "\n" + "\n\n".join(filter(None, parts))


def _table(device: DeviceTuning) -> str:
    def order(entrant: Entrant) -> tuple[bool, bool, float]:
        latency = entrant.variant.latency_ms
        return entrant.variant.id != device.winner, latency is None, latency.median if latency else 0

    shown = [each for each in device.candidates if each.variant.status is not Status.SKIPPED]
    rows = [_row(each, device) for each in sorted(shown, key=order)]
    columns = [column for column in (*_FIGURES, "outcome") if any(row.get(column) for row in rows)]
    header = [click.style(column.strip(), bold=True) for column in columns]
    cells = ([row.get(column) or "-" for column in columns] for row in rows)
    return table([header, *cells], f"<{'>' * (len(columns) - 2)}<") if rows else ""


def _row(entrant: Entrant, device: DeviceTuning) -> dict[str, str | None]:
    variant = entrant.variant
    cells, latency = cells_of(variant, ["top1"]), variant.latency_ms
    if latency and entrant.stage is Stage.TIMED:
        cells["median ms"] = f"~{cells['median ms']}"
    if variant.status in (Status.FAILED, Status.GATE_FAILED):
        outcome = cells["status"]
    elif variant.emulated:
        outcome = "emulated"
    elif variant.status is Status.UNCHECKED:
        outcome = cells["status"]
    elif variant.id == device.winner:
        outcome = (
            click.style("best guess", fg="yellow") if device.doubts else click.style("winner", fg="green", bold=True)
        )
    else:
        outcome = "frontier" if variant.id in device.frontier else "dropped" if latency else "cannot catch up"
    if latency and latency.is_upper_bound:
        outcome = f"{outcome}, {'throttled' if latency.throttled else 'disturbed'}"
    return cells | {"outcome": outcome}


def _reasons(device: DeviceTuning) -> Iterator[str]:
    """Each once, however many candidates it stopped. A task's failure comes later in full, with its log."""
    stopped = collections.defaultdict(list)
    for variant in (each.variant for each in device.candidates):
        if variant.error:
            why = re.split(r"\n *\| ", variant.error)[0]  # without the log's last lines
            stopped[variant.status, why].append(variant.id)
    yield "\n".join(
        printable(f"{some_of(ids, 2)}: {status}\n{textwrap.indent(why, '  ')}")
        for (status, why), ids in stopped.items()
    )


def _verdict(device: DeviceTuning) -> Iterator[str]:
    if not device.winner:
        heading = f"No winner on {device.device}: {device.why_none}."
    elif device.doubts:
        heading = f"Cannot tell which is fastest on {device.device}. The best guess is {device.winner}."
    else:
        heading = f"Fastest on {device.device}: {device.winner}"
    yield click.style(heading, fg="green" if device.winner and not device.doubts else "yellow", bold=True)
    yield from (f"  {doubt}" for doubt in device.doubts)
