"""What `plan` shows: the real work in a graph, without the probes between."""

from dataclasses import dataclass

import networkx as nx

from edgepipe.engine.result import State
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.task import Kind, title_of
from edgepipe.errors import ExitCode


@dataclass(frozen=True)
class Expected:
    id: str
    title: str
    kind: str
    state: str
    reasons: list[str]
    needs: list[str]  # ids


@dataclass(frozen=True)
class Forecast:
    name: str
    variants: list[str]
    tasks: list[Expected]
    exit_status: int


def forecast(name: str, variants: list[str], scheduler: Scheduler) -> Forecast:
    tasks: dict[str, Expected] = {}
    stands_for: dict[str, list[str]] = {}
    graph = scheduler.graph()
    position = {task_id: number for number, task_id in enumerate(graph)}
    for task_id in nx.lexicographical_topological_sort(graph, position.__getitem__):
        outcome = scheduler.outcomes[task_id]
        task = outcome.task
        needs = list(dict.fromkeys(each for other in graph.pred[task_id] for each in stands_for[other]))
        if task.kind is Kind.PROBE and outcome.state not in (State.FAILED, State.WILL_RUN):
            stands_for[task_id] = needs
            continue
        shown_id = task.title if task.kind is Kind.TIMING else task_id  # one line for all of a variant's processes
        stands_for[task_id] = [shown_id]
        implied = {other for cause in outcome.causes if cause in tasks for other in tasks[cause].needs}
        causes = [title_of(cause) for cause in outcome.causes if cause not in implied]
        reasons = {
            State.FAILED: [str(outcome.error)],
            State.SKIPPED: [f"it needs {cause}" for cause in causes],
            State.DEPENDS: [f"depends on {cause}" for cause in causes],
        }.get(outcome.state, list(outcome.reasons))
        tasks[shown_id] = Expected(shown_id, task.title, task.kind.value, outcome.state.value, reasons, needs)
    codes = [each.error.exit_code for each in scheduler.outcomes.values() if each.error]
    return Forecast(name, variants, list(tasks.values()), int(ExitCode.BAD_INPUT) * (ExitCode.BAD_INPUT in codes))
