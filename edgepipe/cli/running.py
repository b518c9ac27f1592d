"""run, build and plan."""

from typing import TYPE_CHECKING, Any

import click

import edgepipe
from edgepipe.cli.options import manifest_options
from edgepipe.cli.output import emit, say, wants_json

if TYPE_CHECKING:
    from edgepipe.results.document import Document, PipelineRun


def _finish(result: "Document | PipelineRun") -> None:
    from edgepipe.cli.summary import summary

    say(summary(result))
    emit(result)
    click.get_current_context().exit(result.exit_status)


@click.command()
@manifest_options
@click.option("--unattended", is_flag=True, help="For a scheduler: no overlap, a plain log, pruning and the webhook.")
def run(unattended: bool, **options: Any) -> None:
    """Build, check accuracy, measure and report."""
    from edgepipe.cli.progress import showing_progress

    with showing_progress(plain=unattended) as observer:
        if unattended:
            from edgepipe.schedules.unattended import run_unattended

            result = run_unattended(observer=observer, **options)
        else:
            result = edgepipe.run(observer=observer, **options)
    _finish(result)


@click.command()
@manifest_options
def build(**options: Any) -> None:
    """Run the steps and make the models. Measure nothing."""
    from edgepipe.cli.progress import showing_progress

    with showing_progress() as observer:
        result = edgepipe.build(observer=observer, **options)
    _finish(result)


@click.command()
@manifest_options
@click.option("--build", "build_only", is_flag=True, help="Plan `build` instead of `run`.")
@click.option("--mermaid", is_flag=True, help="Print the graph as a Mermaid flowchart.")
def plan(build_only: bool, mermaid: bool, **options: Any) -> None:
    """Say what would run, and why. Execute nothing."""
    from edgepipe.cli.plans import as_mermaid, as_text

    forecast = edgepipe.plan(build_only=build_only, **options)
    if not wants_json():
        say(as_mermaid(forecast) if mermaid else as_text(forecast))
    emit(vars(forecast) | ({"mermaid": as_mermaid(forecast)} if mermaid else {}))
    click.get_current_context().exit(forecast.exit_status)


COMMANDS = (run, build, plan)
