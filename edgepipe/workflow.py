"""What `run`, `build` and `plan` do: plan each experiment, run them as one graph, and record the results."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from edgepipe.engine.result import Outcome
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.session import Session
from edgepipe.engine.task import Task
from edgepipe.errors import InputError, some_of
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.patterns import matches
from edgepipe.manifest.pipeline import Suite, load_suite
from edgepipe.planning.plan import Plan, Planner
from edgepipe.request import Request
from edgepipe.results.document import Document, PipelineRun, new_run_id
from edgepipe.results.pipelines import record_pipeline, vanished_experiments
from edgepipe.results.record import Recorder
from edgepipe.work import Engine, Work, in_session, writable_folder

if TYPE_CHECKING:
    from edgepipe.history.watch import Watch
    from edgepipe.planning.forecast import Forecast

Afterwards = Callable[[Plan, Scheduler], None]


@dataclass
class _Experiment:
    loaded: Loaded
    scope: str
    only: list[str]
    planner: Planner
    watch: "Watch | None" = None

    def own(self, outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
        if not self.scope:
            return outcomes
        return {name.removeprefix(self.scope): each for name, each in outcomes.items() if each.task.scope == self.scope}


class _Graph:
    def __init__(self, suite: Suite, request: Request, session: Session, measures: bool) -> None:
        self.experiments = [
            _Experiment(loaded, suite.scope(loaded), only, Planner(loaded, session.host.vault, measures, only))
            for loaded, only in _chosen(suite, list(request.only))
        ]
        self.first = [task.within(each.scope) for each in self.experiments for task in each.planner.first]

    def rest(self, outcomes: dict[str, Outcome]) -> list[Task]:
        return [task.within(each.scope) for each in self.experiments for task in each.planner.rest(each.own(outcomes))]


def run_file(request: Request, measures: bool) -> Document | PipelineRun:
    started, suite = datetime.now(UTC), load_suite(request.path, request.settings)

    def job(engine: Engine) -> Document | PipelineRun:
        folder = writable_folder(request.out / suite.name)
        documents = [document for _, document in _run(suite, engine, measures, started)]
        result = (
            record_pipeline(suite.name, documents, folder, measures, not request.only)
            if suite.is_pipeline
            else documents[0]
        )
        if measures:
            from edgepipe.reports.stored import write_report

            try:
                write_report(folder / result.run_id)
            except (InputError, OSError) as error:  # the results are stored, and still to be shown
                documents[0].notes.append(f"the report could not be written: {error}")
        return result

    return in_session(request, job)


def plan_file(request: Request, measures: bool) -> "Forecast":
    from edgepipe.planning.forecast import forecast

    suite = load_suite(request.path, request.settings)

    def job(engine: Engine) -> "Forecast":
        graph = _Graph(suite, request, engine.session, measures)
        scheduler = engine.session.plan(graph.first, graph.rest)
        for outcome in scheduler.outcomes.values():
            engine.observer.read(outcome)
        engine.observer.settle(whole=False, writes=False)
        ids = [each.scope + tasks.variant.id for each in graph.experiments for tasks in each.planner.plan.variants]
        return forecast(suite.name, ids, scheduler)

    return in_session(request, job)


def run_and_record(work: Work, measures: bool, afterwards: Afterwards | None = None) -> tuple[Recorder, Document]:
    suite = Suite(work.loaded.path, work.loaded.name, [work.loaded], is_pipeline=False)
    return _run(suite, work, measures, work.started, afterwards)[0]


def _run(
    suite: Suite, engine: Engine, measures: bool, started: datetime, afterwards: Afterwards | None = None
) -> list[tuple[Recorder, Document]]:
    request, graph = engine.request, _Graph(suite, engine.request, engine.session, measures)
    folders = [writable_folder(request.out / each.loaded.name) for each in graph.experiments]

    def steer(scheduler: Scheduler) -> None:
        if measures:
            _watch(graph.experiments, folders, scheduler)
        if afterwards:
            afterwards(graph.experiments[0].planner.plan, scheduler)

    outcomes = engine.session.run(graph.first, engine.observer, engine.capacity(), graph.rest, steer).outcomes
    recorders = [
        Recorder(
            each.loaded, each.planner.plan, each.own(outcomes), folder, each.only, engine.observer.moved(each.scope)
        )
        for each, folder in zip(graph.experiments, folders, strict=True)
    ]
    # The lock file describes what is in git, and not a trial.
    is_trial = any(each.overrides for each in suite.experiments)
    whole = measures and not (request.only or is_trial) and all(each.succeeded for each in outcomes.values())
    notes = engine.observer.settle(whole, writes=not is_trial)
    if (
        suite.is_pipeline
        and not request.only
        and (watch := next(filter(None, (each.watch for each in graph.experiments)), None))
    ):
        watch.vanished += vanished_experiments(request.out / suite.name, [each.name for each in suite.experiments])
    run_id, store = new_run_id(started), engine.session.host.store
    return [
        (recorder, recorder.record(store, started, run_id, notes, each.watch))
        for each, recorder in zip(graph.experiments, recorders, strict=True)
    ]


def _watch(experiments: list[_Experiment], folders: list[Path], scheduler: Scheduler) -> None:
    from edgepipe.history.watch import Watch, measure_again

    for each, folder in zip(experiments, folders, strict=True):
        if each.loaded.manifest.regression.enabled:
            outcomes = functools.partial(each.own, scheduler.outcomes)
            each.watch = Watch(each.loaded, each.planner.plan, outcomes, folder, each.only)
    measure_again([each.watch for each in experiments if each.watch], scheduler)


def _chosen(suite: Suite, patterns: list[str]) -> Iterator[tuple[Loaded, list[str]]]:
    """The experiments that --only leaves, each with its own patterns. In a pipeline, one may start with NAME/."""
    if not (suite.is_pipeline and patterns):
        yield from ((each, patterns) for each in suite.experiments)
        return
    unused = set(patterns)
    for loaded in suite.experiments:
        own = []
        for pattern in patterns:
            name, _, rest = pattern.partition("/")
            forms = [pattern, *[rest or "*"] * matches(loaded.name, name)]
            if found := [form for form in forms if any(matches(each.id, form) for each in loaded.variants)]:
                own += found
                unused.discard(pattern)
        if own:
            yield loaded, [] if "*" in own else own
    if unused:
        names = some_of(each.name for each in suite.experiments)
        raise InputError(f"--only {min(unused)} matches nothing; try '*/int8', or an experiment's name: {names}")
