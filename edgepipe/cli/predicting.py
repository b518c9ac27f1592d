"""predict."""

import click

COMMANDS: tuple[click.Command, ...] = ()
