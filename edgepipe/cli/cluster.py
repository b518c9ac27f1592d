"""Commands for a cluster's hosts."""

import click

COMMANDS: tuple[click.Command, ...] = ()
