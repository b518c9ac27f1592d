"""tune."""

from typing import Any

import click

from edgepipe.cli.options import manifest_options, requested
from edgepipe.cli.output import emit, say
from edgepipe.tuning import AXES


@click.command()
@manifest_options
@click.option("--keep", multiple=True, type=click.Choice(AXES), help="Search only the manifest's own values of this.")
def tune(keep: tuple[str], **options: Any) -> None:
    """Find each device's fastest variant that passes the gates."""
    from edgepipe.cli.tuning_summary import tuning_summary
    from edgepipe.tuning import record
    from edgepipe.work import carry_out

    with requested(options) as request:
        tuning = carry_out(request, lambda work: record.tune(work, keep))
    say(tuning_summary(tuning))
    emit(tuning)
    click.get_current_context().exit(tuning.exit_status)


COMMANDS = (tune,)
