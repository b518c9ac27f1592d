"""profile."""

from typing import Any

import click

from edgepipe.cli.output import emit, say
from edgepipe.cli.running import manifest_options


@click.command()
@manifest_options
@click.option("--top", type=click.IntRange(1), default=10, metavar="N", show_default=True, help="Layers to show.")
def profile(top: int, **options: Any) -> None:
    """Run, then show where each variant's time goes."""
    from edgepipe.cli.profiling_summary import profile_summary
    from edgepipe.cli.progress import showing_progress
    from edgepipe.workflow import profile_manifest

    with showing_progress() as observer:
        found = profile_manifest(observer=observer, **options)
    say(profile_summary(found, top))
    emit(found)
    click.get_current_context().exit(found.exit_status)
