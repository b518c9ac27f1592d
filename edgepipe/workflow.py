"""What the commands do: plan a manifest, run the graph, and record the results."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from edgepipe.engine.scheduler import Scheduler
from edgepipe.planning.plan import Plan, Planner
from edgepipe.request import Request
from edgepipe.results.document import Document
from edgepipe.results.record import Recorder
from edgepipe.work import Work, carry_out

if TYPE_CHECKING:
    from edgepipe.planning.forecast import Forecast


def run_manifest(request: Request, measures: bool) -> Document:
    return carry_out(request, lambda work: run_and_record(work, measures)[1])


def plan_manifest(request: Request, measures: bool) -> "Forecast":
    from edgepipe.planning.forecast import forecast

    def plan(work: Work) -> "Forecast":
        planner = Planner(work.loaded, work.vault, measures, request.only)
        scheduler = work.session.plan(planner.first, planner.rest)
        return forecast(work.loaded.name, [each.variant.id for each in planner.plan.variants], scheduler)

    return carry_out(request, plan)


def run_and_record(
    work: Work, measures: bool, afterwards: Callable[[Plan, Scheduler], None] = lambda plan, scheduler: None
) -> tuple[Recorder, Document]:
    planner = Planner(work.loaded, work.vault, measures, work.request.only)
    folder = work.results_folder()
    scheduler = work.session.run(
        planner.first,
        work.observer,
        work.capacity(),
        planner.rest,
        lambda scheduler: afterwards(planner.plan, scheduler),
    )
    recorder = Recorder(work.loaded, planner.plan, scheduler.outcomes, folder)
    return recorder, recorder.record(work.session.host.store, work.started)
