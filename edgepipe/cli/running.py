"""run, build and plan."""

from typing import Any

import click

from edgepipe.cli.options import manifest_options, requested
from edgepipe.cli.output import emit, say, wants_json
from edgepipe.request import Request


def _execute(measures: bool, **options: Any) -> None:
    from edgepipe.cli.summary import summary
    from edgepipe.workflow import run_manifest

    with requested(options) as request:
        document = run_manifest(request, measures)
    say(summary(document))
    emit(document)
    click.get_current_context().exit(document.exit_status)


@click.command()
@manifest_options
def run(**options: Any) -> None:
    """Build, check accuracy, measure and report."""
    _execute(measures=True, **options)


@click.command()
@manifest_options
def build(**options: Any) -> None:
    """Run the steps and make the models. Measure nothing."""
    _execute(measures=False, **options)


@click.command()
@manifest_options
@click.option("--build", "build_only", is_flag=True, help="Plan `build` instead of `run`.")
@click.option("--mermaid", is_flag=True, help="Print the graph as a Mermaid flowchart.")
def plan(build_only: bool, mermaid: bool, **options: Any) -> None:
    """Say what would run, and why. Execute nothing."""
    from edgepipe.cli.plans import as_mermaid, as_text
    from edgepipe.workflow import plan_manifest

    forecast = plan_manifest(Request(**options), not build_only)
    if not wants_json():
        say(as_mermaid(forecast) if mermaid else as_text(forecast))
    emit(vars(forecast) | ({"mermaid": as_mermaid(forecast)} if mermaid else {}))
    click.get_current_context().exit(forecast.exit_status)


COMMANDS = (run, build, plan)
