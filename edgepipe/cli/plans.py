"""A plan as text, or as a graph."""

import collections
import re

import click

from edgepipe.cli.output import printable, table
from edgepipe.planning.forecast import Forecast

# By state: its word, its colour in a terminal, and its fill in a graph.
_STATES = {
    "cached": ("cached", "green", "#d5ecd4"),
    "will_run": ("will run", "yellow", "#ffe9a8"),
    "depends": ("may run", "cyan", "#e4e9f0"),
    "failed": ("will fail", "red", "#f6c6c2"),
    "skipped": ("skipped", "red", "#ffffff"),
}


def as_text(forecast: Forecast) -> str:
    rows = []
    for task in forecast.tasks:
        word, colour, _ = _STATES[task.state]
        reasons = "; ".join(task.reasons).replace("; depends on", ",").replace("\n", "; ")
        rows.append([click.style(word, fg=colour), printable(task.title), printable(reasons)])
    counts = collections.Counter(_STATES[task.state][0] for task in forecast.tasks)
    return f"{table(rows, '<<<')}\n\n" + ", ".join(f"{count} {word}" for word, count in counts.items())


def as_mermaid(forecast: Forecast) -> str:
    nodes = {task.id: f"t{number}" for number, task in enumerate(forecast.tasks)}
    lines = ["flowchart LR"]
    for task in forecast.tasks:
        title = re.sub(r"[^\w ./=+,-]", lambda match: f"#{ord(match[0])};", task.title)
        lines.append(f'  {nodes[task.id]}["{title}"]:::{task.state}')
        lines += [f"  {nodes[other]} --> {nodes[task.id]}" for other in task.needs]
    lines += [f"  classDef {state} fill:{fill},color:#000" for state, (_, _, fill) in _STATES.items()]
    return "\n".join(lines)
