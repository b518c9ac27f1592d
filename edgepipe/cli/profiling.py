"""profile."""

from typing import Any

import click

from edgepipe.cli.options import manifest_options, requested
from edgepipe.cli.output import emit, say


@click.command()
@manifest_options
@click.option("--top", type=click.IntRange(1), default=10, metavar="N", show_default=True, help="Layers to show.")
def profile(top: int, **options: Any) -> None:
    """Run, then show where each variant's time goes."""
    from edgepipe.cli.profiling_summary import profile_summary
    from edgepipe.profiling import record
    from edgepipe.work import carry_out

    with requested(options) as request:
        found = carry_out(request, record.profile)
    say(profile_summary(found, top))
    emit(found)
    click.get_current_context().exit(found.exit_status)


COMMANDS = (profile,)
