"""A plan for every candidate, of which only what the search asks for is run."""

import dataclasses
from collections.abc import Iterable

import networkx as nx

from edgepipe.engine.result import Outcome, State
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.task import Json, Output, Task, distinct_id
from edgepipe.planning.plan import Planner
from edgepipe.planning.variants import VariantTasks
from edgepipe.results.document import VariantResult
from edgepipe.results.variants import VariantReader
from edgepipe.sources.tasks import step_id


class Staged:
    def __init__(self, planner: Planner, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        tasks = planner.rest(scheduler.outcomes) or planner.first
        self.plan, self._tasks = planner.plan, dict[str, Task]()
        self._needs: nx.DiGraph[str] = nx.DiGraph()
        for task in tasks:
            self._add(task)
        # What has not run reads as having no result.
        self.outcomes = {task.id: Outcome(task, State.DEPENDS) for task in tasks} | scheduler.outcomes

    def shared(self, wanted: Iterable[VariantTasks]) -> list[str]:
        """All that runs no variant, such as steps, models and runners, except what only unwanted variants need."""
        planned = [each for each in self.plan.variants if each.timings]
        running = {task for each in planned for task in nx.ancestors(self._needs, str(each.configure))}
        unwanted = self._needed_by(planned) - self._needed_by(wanted) - set(map(step_id, self.plan.steps))
        return [task for task in self._tasks if task not in running and task not in unwanted]

    def run(self, wanted: Iterable[str]) -> None:
        """With all that they need."""
        needed: dict[str, None] = {}
        waiting = list(wanted)
        for task in waiting:  # grows
            if task not in needed and task not in self._scheduler.outcomes:
                needed[task] = None
                waiting += self._needs.successors(task)
        self._scheduler.run(self._tasks[task] for task in needed if task in self._tasks)
        self.outcomes |= self._scheduler.outcomes

    def quick_timing(self, tasks: VariantTasks, checked: VariantTasks, limits: Json, turn: int) -> str:
        """No longer than `limits` or the manifest's own. Its output must match the one that `checked` gave."""
        assert checked.inference and checked.gate
        full = self._tasks[tasks.timings[0]]
        protocol = full.params["protocol"]
        protocol = protocol | {key: min(limit, protocol[key]) for key, limit in limits.items()}
        task = dataclasses.replace(
            full,
            id=distinct_id(f"try {tasks.variant.id}", f"{turn:012x}"),
            params=full.params | {"protocol": protocol},
            inputs=full.inputs | {"checked": Output(checked.inference)},
            after=tuple(checked.gate if other == tasks.gate else other for other in full.after),
        )
        return self._add(task)

    def timed_again(self, tasks: VariantTasks, attempt: int) -> VariantTasks:
        """With new processes of the whole protocol."""
        timings = [self._tasks[task] for task in tasks.timings]
        ids = (distinct_id(each.title, f"{attempt:06x}{each.turn:06x}") for each in timings)
        again = [dataclasses.replace(each, id=new) for each, new in zip(timings, ids, strict=True)]
        return dataclasses.replace(tasks, timings=[*map(self._add, again)])

    def read(self, tasks: VariantTasks) -> VariantResult:
        return VariantReader(self.plan, self.outcomes).read(tasks)

    def _add(self, task: Task) -> str:
        self._tasks[task.id] = task
        self._needs.add_node(task.id)
        self._needs.add_edges_from((task.id, other) for other in task.dependencies())
        return task.id

    def _needed_by(self, variants: Iterable[VariantTasks]) -> set[str]:
        return {task for each in variants for task in nx.descendants(self._needs, each.timings[0])}
