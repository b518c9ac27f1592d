"""history, compare, baseline and report."""

import click

COMMANDS: tuple[click.Command, ...] = ()
