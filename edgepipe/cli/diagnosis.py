"""diagnose."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from edgepipe.cli.options import manifest_options, requested
from edgepipe.cli.output import emit, printable, say, table

if TYPE_CHECKING:
    from edgepipe.diagnosis.report import VariantDiagnosis

_SHOWN = 5


@click.command()
@manifest_options
@click.option("--layers", "every_layer", is_flag=True, help="List every layer, not only those that add most error.")
def diagnose(every_layer: bool, **options: Any) -> None:
    """Find where accuracy is lost, layer by layer."""
    from edgepipe.diagnosis import report
    from edgepipe.work import carry_out

    with requested(options) as request:
        found = carry_out(request, report.diagnose, graph="diagnose")
    untested = ["not checked, since there are no photos"] if found.preprocessing is None else ["no mistake found"]
    parts = ["\n".join(f"Preprocessing: {printable(each)}" for each in found.preprocessing or untested)]
    parts += ["\n".join(_lines(each, every_layer)) for each in found.variants]
    say("\n" + "\n\n".join(parts))
    emit(found)
    click.get_current_context().exit(found.exit_status)


def _lines(variant: "VariantDiagnosis", every_layer: bool) -> Iterator[str]:
    first = variant.first_divergent
    verdict = variant.error or (f"first diverges at {first}" if first else "no layer diverges")
    yield f"{click.style(printable(variant.id), bold=True)}: {printable(verdict)}"
    if variant.caveat:
        yield click.style(variant.caveat, fg="yellow")
    worst = sorted(variant.layers, key=lambda layer: -layer["rise"])[:_SHOWN]
    rows = [
        [
            printable(layer["name"]),
            layer["type"],
            f"{layer['cosine']:.5f}",
            f"{layer['error']:.2g}",
            f"{layer['rise']:+.2g}",
        ]
        for layer in variant.layers
        if every_layer or layer in worst or layer["name"] == first
    ]
    if rows:
        yield table([["layer", "type", "cosine", "error", "rise"], *rows], "<<>>>")
    if rows := [[printable(name), f"{cosine:.5f}"] for name, cosine in variant.sensitive.items()][:_SHOWN]:
        yield table([["most sensitive, for `keep_float`", "cosine with it alone in int8"], *rows], "<>")


COMMANDS = (diagnose,)
