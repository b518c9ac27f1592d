"""predict."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import edgepipe
from edgepipe.cli.options import manifest_options
from edgepipe.cli.output import emit, printable, say, table

if TYPE_CHECKING:
    from edgepipe.prediction.document import ClassScore, OutputValues, Prediction, VariantPredictions

_VALUES_SHOWN = 10
_POINTS_IN_A_ROW = 5


@click.command()
@manifest_options
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--draw", is_flag=True, help="Also write each photo with its answer drawn on it, under --out.")
def predict(inputs: tuple[str, ...], draw: bool, **options: Any) -> None:
    """Give the model's answer for photos or tensors.

    It runs the first variant on its device, or those that --only chooses.
    """
    from edgepipe.cli.progress import showing_progress

    with showing_progress() as observer:
        found = edgepipe.predict(inputs=inputs, draw=draw, observer=observer, **options)
    parts = [part for variant in found.variants for part in _parts(variant)]
    say("\n\n".join([*parts, *map(printable, found.notes)]))
    emit(found)
    click.get_current_context().exit(found.exit_status)


def _parts(variant: "VariantPredictions") -> Iterator[str]:
    def part(heading: str, lines: str) -> str:
        return f"{click.style(printable(heading), bold=True)}\n{textwrap.indent(printable(lines), '  ')}"

    if variant.error:
        yield part(f"{variant.id}: {variant.status}", variant.error)
    for each in variant.predictions:
        yield part(f"{each.input} on {variant.id}", "\n".join(_lines(each)))


def _lines(found: "Prediction") -> Iterator[str]:
    if found.classes:
        yield table([_class_cells(each) for each in found.classes], "><")
    if found.points:
        yield f"{len(found.points)} points, as x,y"
        cells = [f"{x:.1f},{y:.1f}" for x, y in found.points]
        cells += [""] * (-len(cells) % _POINTS_IN_A_ROW)
        rows = [[f"{at}:", *cells[at : at + _POINTS_IN_A_ROW]] for at in range(0, len(cells), _POINTS_IN_A_ROW)]
        yield table(rows, ">" * (_POINTS_IN_A_ROW + 1))
    if found.detections is not None:
        rows = [[*_class_cells(each), *(f"{value:.0f}" for value in each.box)] for each in found.detections]
        yield (
            table([["score", "class", "left", "top", "right", "bottom"], *rows], "><>>>>") if rows else "nothing found"
        )
    for name, output in (found.outputs or {}).items():
        yield f"{name} {output.shape}: {_values(output)}"
    if found.picture:
        yield f"Picture: {found.picture}"


def _class_cells(found: "ClassScore") -> list[str]:
    return [f"{found.score:.3f}", found.name or f"class {found.index}"]


def _values(output: "OutputValues") -> str:
    shown = [
        "not finite" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
        for value in output.values[:_VALUES_SHOWN]
    ]
    more = len(output.values) - len(shown)
    return ", ".join(shown) + f" and {more} more, which --json gives" * bool(more)


COMMANDS = (predict,)
