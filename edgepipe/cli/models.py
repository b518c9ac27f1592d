"""init, inspect and schema."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import click

from edgepipe.cli.output import emit, json_option, printable, say, table, wants_json
from edgepipe.errors import InputError, some_of
from edgepipe.models.formats import ONNX, SUFFIXES
from edgepipe.sizes import size

_weights_option = click.option(
    "--weights", metavar="SOURCE", help="The caffemodel or .bin, if its name is not the model's."
)


def _named_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    if not (name and re.fullmatch(r"[1-9]\d*([,x][1-9]\d*)*", sizes)):
        raise ValueError("expected NAME=SIZES, as in image=1,3,224,224")
    return name, [*map(int, re.split("[,x]", sizes))]


_shape_option = click.option(
    "--shape", "shapes", type=_named_shape, multiple=True, metavar="NAME=1,3,…", help="Where the model does not say."
)


def _only_model_here() -> str:
    found = sorted(path.name for path in Path().glob("*.onnx"))
    if len(found) != 1:
        choice = f"one of {some_of(found)}" if found else "your model"
        raise InputError(
            f"name {choice}, as in `edgepipe init net.onnx`, or try `edgepipe init --example inception_v3`"
        )
    return found[0]


@click.command()
@click.argument("model", required=False)
@click.option("--example", metavar="NAME", help="Copy an example instead, such as inception_v3.")
@click.option("--calibration", metavar="SOURCE", help="Photos or tensors. Adds int8 variants.")
@click.option("--out", type=Path, default="manifests", metavar="DIR", show_default=True, help="Where to write.")
@_weights_option
@_shape_option
@json_option
def init(
    model: str | None, example: str | None, calibration: str | None, out: Path, weights: str | None, shapes: Any
) -> None:
    """Start a manifest for MODEL, or from an example."""
    from edgepipe.manifest.starter import example_files, starter_files, write_new
    from edgepipe.models.inspection import inspect_model

    if example and (model or calibration):
        raise click.UsageError("an example brings its own model and data")
    if example:
        files = example_files(example)
    else:
        model = model or _only_model_here()
        files = starter_files(
            model, weights, dict(shapes), inspect_model(model, weights, dict(shapes)), calibration, out
        )
    paths = [str(path) for path in write_new(out, files)]
    say(f"Wrote {' and '.join(paths)}. Next:\n  edgepipe run {shlex.quote(paths[0])}")
    emit({"manifest": paths[0], "files": paths})


@click.command()
@click.argument("model")
@click.option("--layers", is_flag=True, help="List every layer, with the tensors that it writes.")
@click.option("--format", "stated_format", type=click.Choice(SUFFIXES), help="If the file's name does not say.")
@_weights_option
@_shape_option
@json_option
def inspect(model: str, layers: bool, stated_format: str | None, weights: str | None, shapes: Any) -> None:
    """Show a model's inputs, outputs and operators."""
    from edgepipe.models.inspection import inspect_model

    found = inspect_model(model, weights, dict(shapes), stated_format, layers)
    emit(found)
    if wants_json():
        return
    lines = [f"{found['file']}: {_kind(found)}", *(f"weights in {file}" for file in found.get("external_files", ()))]
    tensors = [
        [
            side,
            each["name"],
            each["dtype"] + (f", scale {each['scale']:g}, zero point {each['zero_point']}" if "scale" in each else ""),
            "any shape" if each["shape"] is None else str(each["shape"]).replace("'", ""),
        ]
        for side in ("input", "output")
        for each in found[f"{side}s"]
    ]
    lines += [
        "",
        table(tensors, "<<<<"),
        "",
        ", ".join(f"{count} {name}" for name, count in found.get("operators", {}).items()),
    ]
    if layers and "layers" in found:
        rows = [[each["type"], each["name"], ", ".join(each["outputs"])] for each in found["layers"]]
        lines += ["", table([["type", "layer", "writes"], *rows], "<<<")]
    say(printable("\n".join(lines).rstrip()))


def _kind(found: Any) -> str:
    if "runtimes" in found:
        return f"{found['precision']}, {size(found['bytes'])}, for {' and '.join(found['runtimes'])} as it is"
    made_by = f", made by {found['producer']}" if found["producer"] else ""
    kind = f"ONNX opset {found['opset']}{made_by}, {size(found['bytes'])}"
    kind = kind if found["format"] == ONNX else f"{found['producer']}, shown as ONNX"
    return f"{kind}, {found['parameters']:,} parameters"


@click.command()
@click.option("--markdown", is_flag=True, help="Print the manual's page of every key instead.")
@json_option
def schema(markdown: bool) -> None:
    """Print the JSON Schema of manifests and pipelines, for editors."""
    from edgepipe.manifest.reference import editor_schema, reference_page

    if markdown and wants_json():
        raise click.UsageError("choose --markdown or --json")
    click.echo(reference_page() if markdown else json.dumps(editor_schema(), indent=2), nl=not markdown)


COMMANDS = (init, inspect, schema)
