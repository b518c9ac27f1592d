"""run, build and plan."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from edgepipe.cli.output import emit, json_option, say, settings_option, wants_json

Command = Callable[..., None]


def manifest_options(command: Command) -> Command:
    options = (
        click.argument("path", metavar="FILE", type=click.Path(path_type=Path, readable=False)),
        settings_option,
        click.option("--only", multiple=True, metavar="GLOB", help="Only the variants whose ids match."),
        click.option("--out", type=Path, default="results", metavar="DIR", show_default=True, help="Where results go."),
        click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to build on. [default: all]"),
        json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


def _execute(**options: Any) -> None:
    from edgepipe.cli.progress import showing_progress
    from edgepipe.cli.summary import summary
    from edgepipe.workflow import run_manifest

    with showing_progress() as observer:
        document = run_manifest(observer=observer, **options)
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
def plan(path: Path, settings: tuple[str], only: tuple[str], build_only: bool, mermaid: bool, **_: Any) -> None:
    """Say what would run, and why. Execute nothing."""
    from edgepipe.cli.plans import as_mermaid, as_text
    from edgepipe.workflow import plan_manifest

    forecast = plan_manifest(path, not build_only, settings, only)
    if not wants_json():
        say(as_mermaid(forecast) if mermaid else as_text(forecast))
    emit(vars(forecast) | ({"mermaid": as_mermaid(forecast)} if mermaid else {}))
    click.get_current_context().exit(forecast.exit_status)
