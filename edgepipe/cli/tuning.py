"""tune."""

from typing import Any

import click

from edgepipe.cli.output import emit, say
from edgepipe.cli.running import manifest_options
from edgepipe.tuning import AXES


@click.command()
@manifest_options
@click.option("--keep", multiple=True, type=click.Choice(AXES), help="Search only the manifest's own values of this.")
def tune(**options: Any) -> None:
    """Find each device's fastest variant that passes the gates."""
    from edgepipe.cli.progress import showing_progress
    from edgepipe.cli.tuning_summary import tuning_summary
    from edgepipe.workflow import tune_manifest

    with showing_progress() as observer:
        tuning = tune_manifest(observer=observer, **options)
    say(tuning_summary(tuning))
    emit(tuning)
    click.get_current_context().exit(tuning.exit_status)
