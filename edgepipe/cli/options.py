"""The options that commands on a manifest share."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from edgepipe.cli.output import json_option, settings_option
from edgepipe.request import Request

Command = Callable[..., None]

only_option = click.option("--only", multiple=True, metavar="GLOB", help="Only the variants whose ids match.")
out_option = click.option(
    "--out", type=Path, default="results", metavar="DIR", show_default=True, help="The results folder."
)


def manifest_options(command: Command) -> Command:
    options = (
        click.argument("path", metavar="FILE", type=click.Path(path_type=Path, readable=False)),
        settings_option,
        only_option,
        out_option,
        click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to build on. [default: all]"),
        click.option("--locked", is_flag=True, help="Refuse anything that differs from the lock file."),
        click.option("--cluster", metavar="ADDRESS", help="Run the tasks on the workers of this Dask scheduler."),
        json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@contextlib.contextmanager
def requested(options: dict[str, Any]) -> Iterator[Request]:
    """Its progress shows on stderr."""
    from edgepipe.cli.progress import showing_progress

    with showing_progress() as observer:
        yield Request(observer=observer, **options)
