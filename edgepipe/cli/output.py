"""Printing. With --json, stdout holds one document and everything else goes to stderr."""

import json
import re
from collections.abc import Sequence
from typing import NoReturn

import click

from edgepipe.errors import ExitCode

_JSON = "edgepipe.json"


def _remember(ctx: click.Context, _: click.Parameter, value: bool) -> None:
    ctx.meta[_JSON] = value or ctx.meta.get(_JSON, False)


json_option = click.option(
    "--json", is_flag=True, expose_value=False, callback=_remember, help="Print one JSON document on stdout."
)
settings_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Override a setting: a.b=value."
)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get(_JSON))


def say(text: str = "") -> None:
    click.echo(text.encode(errors="replace").decode(), err=wants_json())


def emit(document: object) -> None:
    """Prints a dataclass or plain data, if --json asks for it."""
    if wants_json():
        click.echo(json.dumps(document, default=_plain, allow_nan=False))


def _plain(record: object) -> dict[str, object]:
    return {name: getattr(record, name) for name in getattr(record, "__struct_fields__", ())} or vars(record)


def fail(ctx: click.Context, message: str, status: ExitCode) -> NoReturn:
    click.echo(printable(message), err=True)
    emit({"error": message, "exit_status": int(status)})
    ctx.exit(status)


def printable(text: str) -> str:
    """Names in a model and lines of a log must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", click.unstyle(text))


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has < or > for each column. Nothing is ever cut or wrapped, since half of a number is a wrong one."""
    widths = [max(len(click.unstyle(cell)) for cell in column) for column in zip(*rows, strict=True)]

    def padded(cell: str, side: str, width: int) -> str:
        return f"{cell:{side}{width + len(cell) - len(click.unstyle(cell))}}"

    return "\n".join("  ".join(map(padded, row, align, widths)).rstrip() for row in rows)
