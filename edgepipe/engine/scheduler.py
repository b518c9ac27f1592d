"""Walks a graph that grows as it runs. Keys are computed when inputs are ready, so unchanged outputs stop a rebuild."""

import collections
import contextlib
import dataclasses
import queue
from collections.abc import Iterable
from typing import TYPE_CHECKING

from edgepipe.engine.context import Host, Probe, call
from edgepipe.engine.job import Executor, Job, LostError
from edgepipe.engine.keys import fingerprint
from edgepipe.engine.observer import Observer
from edgepipe.engine.reasons import Journal
from edgepipe.engine.result import Outcome, Result, State
from edgepipe.engine.task import Json, Kind, Seat, Task, Value
from edgepipe.engine.tree import digest_of
from edgepipe.errors import EdgepipeError

if TYPE_CHECKING:
    import networkx as nx


class Scheduler:
    """Without an executor it makes a plan: probes run, and nothing else does."""

    def __init__(self, host: Host, journal: Journal, observer: Observer, executor: Executor | None) -> None:
        self._host, self._journal, self._observer, self._executor = host, journal, observer, executor
        self._needs: dict[str, dict[str, None]] = collections.defaultdict(dict)  # ordered sets
        self._followers: dict[str, dict[str, None]] = collections.defaultdict(dict)
        self.outcomes: dict[str, Outcome] = {}
        self._tasks: dict[str, Task] = {}
        self._unfinished: dict[str, int] = {}  # how many tasks each one still waits for
        self._stand_ins: dict[str, str] = {}  # the last of the tasks that a probe returned
        self._in_order: list[str] = []
        self._ready: collections.deque[str] = collections.deque()
        self._finished: queue.SimpleQueue[tuple[Job, Outcome]] = queue.SimpleQueue()
        self._submitted = 0
        self._twins: dict[str, list[Job]] = {}  # by key: jobs that wait for one that does the same work
        self._unseated: dict[str, str] = {}  # by the probe that chose it: a seat that was lost

    def graph(self) -> "nx.DiGraph[str]":
        """Made on demand, since importing networkx is a fifth of a cached run."""
        import networkx as nx

        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(self._tasks)
        graph.add_edges_from((other, task) for task, needed in self._needs.items() for other in needed)
        return graph

    def run(self, tasks: Iterable[Task]) -> None:
        earlier = set(self._tasks)
        self._add(tasks)
        self._drain()
        while self._reseat(earlier):
            self._drain()
        if stuck := sorted({*self._tasks, *self._followers} - self.outcomes.keys()):
            raise ValueError(f"these tasks are missing, or depend on each other: {stuck}")

    def _drain(self) -> None:
        while True:
            while self._ready:
                self._resolve(self._tasks[self._ready.popleft()])
            if not (self._executor and self._submitted):
                break
            self._executor.dispatch()
            self._observer.tick()
            with contextlib.suppress(queue.Empty):
                job, outcome = self._finished.get(timeout=0.1)
                self._submitted -= 1
                self._executor.release(job)
                self._finish(outcome, job)
                if isinstance(outcome.error, LostError) and job.task.occupies and job.seat and job.seat.address:
                    self._unseated[job.task.occupies.task] = job.seat.id
                for twin in self._twins.pop(job.key, ()):
                    self._build(twin)

    def _reseat(self, earlier: set[str]) -> bool:
        """Where a pool lost a device, choose again and repeat all that followed, so that no result mixes two."""
        choices = {task for task, seat in self._unseated.items() if seat not in self._host.lost} - earlier
        self._host.lost.update(self._unseated.values())
        self._unseated.clear()
        if not choices:
            return False
        import networkx as nx

        graph = self.graph()
        again = choices.union(*(nx.descendants(graph, each) for each in choices))
        for task_id in again:
            del self.outcomes[task_id]
            self._stand_ins.pop(task_id, None)
        for task_id in filter(again.__contains__, self._tasks):
            self._observer.added(self._tasks[task_id])
            self._wait(task_id, list(self._needs[task_id]))
        return True

    def _add(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            if task.id in self._tasks:
                continue  # a source that several parts of a manifest name
            self._tasks[task.id] = task
            self._observer.added(task)
            self._wait(task.id, task.dependencies() + (self._in_order[-1:] if task.in_order else []))
            if task.in_order:
                self._in_order.append(task.id)

    def _wait(self, task_id: str, needed: list[str]) -> None:
        for other in needed:
            self._needs[task_id][other] = self._followers[other][task_id] = None
        self._unfinished[task_id] = sum(other not in self.outcomes for other in needed)
        if not self._unfinished[task_id]:
            self._ready.append(task_id)

    def _finish(self, outcome: Outcome, job: Job | None = None) -> None:
        self.outcomes[outcome.task.id] = outcome
        if job and outcome.succeeded:
            self._journal.record(job)
        self._observer.finished(outcome)
        for follower in self._followers[outcome.task.id]:
            self._unfinished[follower] -= 1
            if not self._unfinished[follower]:
                self._ready.append(follower)

    def _resolve(self, task: Task) -> None:
        if blocked := self._blocked(task):
            self._finish(blocked)
        elif task.id in self._stand_ins:
            self._finish(Outcome(task, State.RAN, self.outcomes[self._stand_ins[task.id]].result))
        else:
            inputs = {name: self.outcomes[ref.task].result.outputs[ref.name] for name, ref in task.inputs.items()}
            values = {name: self._value(ref) for name, ref in task.values.items()}
            if task.kind is not Kind.PROBE:
                covered = fingerprint(task, inputs, values)
                seat = task.occupies and self._value(task.occupies)
                self._build(Job(task, inputs, values, covered, digest_of(covered), Seat(**seat) if seat else None))
            elif self._executor and task.needs.device:
                # In a lane of its own, since a device that does not answer must hold up nothing else.
                self._build(Job(task, inputs, values, {}, "", Seat(task.id, on_host=False)))
            elif self._executor or task.in_plans:
                self._probe(task, Probe(task.hints | task.params, values, inputs, self._host.store.locate, self._host))
            else:
                self._finish(Outcome(task, State.WILL_RUN, causes=(task.id,), reasons=("it is never cached",)))

    def _blocked(self, task: Task) -> Outcome | None:
        needed = task.dependencies() if task.in_order else self._needs[task.id]
        unmet = [self.outcomes[other] for other in needed if not self.outcomes[other].succeeded]
        for other in unmet:
            if other.error:
                return Outcome(task, State.SKIPPED, error=other.error, causes=other.causes)
        if not unmet:
            return None
        # Probes are plumbing, so a plan names the real work behind them.
        causes = [
            cause for each in unmet for cause in (each.causes if each.task.kind is Kind.PROBE else [each.task.id])
        ]
        return Outcome(task, State.DEPENDS, causes=tuple(dict.fromkeys(causes)))

    def _value(self, ref: Value) -> Json:
        value = self.outcomes[ref.task].result.value
        return value if ref.field is None else value[ref.field]

    def _probe(self, task: Task, probe: Probe) -> None:
        try:
            lab = self._host.vault.lab
            result: Result = lab.probe(task, probe) if lab else call(task.function, probe)
        except EdgepipeError as error:
            self._finish(Outcome(task, State.FAILED, error=error, causes=(task.id,)))
            return
        if result.then:
            further = [each.within(task.scope) for each in result.then]
            self._add(further)
            self._stand_ins[task.id] = further[-1].id
            self._wait(task.id, [further[-1].id])
        else:
            self._finish(Outcome(task, State.RAN, result))

    def _build(self, job: Job) -> None:
        if job.task.cacheable and job.key in self._twins:
            self._twins[job.key].append(job)
        elif job.task.cacheable and (result := self._host.store.lookup(job.key)):
            self._finish(Outcome(job.task, State.CACHED, result), job)
        elif self._executor:
            if job.task.cacheable:
                self._twins[job.key] = []
            self._submitted += 1
            self._executor.submit(job, self._report)
        elif job.task.cacheable and (shared := self._host.shared) and (result := shared.fetch(job, whole=False)):
            self._finish(Outcome(job.task, State.CACHED, result))
        else:
            self._finish(Outcome(job.task, State.WILL_RUN, reasons=self._journal.why(job)))

    def _report(self, job: Job, outcome: Outcome) -> None:
        self._finished.put((job, dataclasses.replace(outcome, causes=(job.task.id,)) if outcome.error else outcome))
