"""export."""

import shlex
from pathlib import Path
from typing import Any

import click

from edgepipe.cli.options import manifest_options, requested
from edgepipe.cli.output import emit, printable, say


@click.command()
@manifest_options
@click.option("--to", type=Path, required=True, metavar="DIR", help="A new folder, or one that export made.")
@click.option(
    "--sample", "samples", multiple=True, metavar="INPUT", help="A photo or tensor for `make test`. It is copied."
)
def export(to: Path, samples: tuple[str, ...], **options: Any) -> None:
    """Write a variant as a C++ project that needs no edgepipe."""
    from edgepipe.errors import some_of
    from edgepipe.export.project import export_variant
    from edgepipe.work import carry_out

    with requested(options) as request:
        made = carry_out(request, lambda work: export_variant(work, to, samples), graph="export")
    lines = [f"\nExported {made.variant} ({made.status}) for {made.platform} to {made.folder}"]
    lines += [f"Kept your changes to {some_of(made.kept)}"] * bool(made.kept)
    lines += [f"Note: {note}" for note in made.notes]
    say(printable("\n".join([*lines, f"Next: make -C {shlex.quote(made.folder)} test"])))
    emit(made)


COMMANDS = (export,)
