"""python -m benchmarks [NAME…]. Run it on a quiet Linux machine."""

import importlib
import os
import tempfile
from pathlib import Path

import click

_NAMES = (
    *("quantize", "vendors", "accuracy", "steps", "latency", "devices", "tune"),
    *("regressions", "history", "predict", "cluster", "headline", "scale"),
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(_NAMES))
@click.option("--rounds", default=3, show_default=True, help="Runs of each side; the median counts.")
def main(names: tuple[str, ...], rounds: int) -> None:
    os.environ.pop("EDGEPIPE_SHARED_CACHE", None)  # it would make cold runs warm
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    print("| Work (peer) | edgepipe | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for name in names or _NAMES:
        with tempfile.TemporaryDirectory() as folder:
            importlib.import_module(f"benchmarks.{name}").run(Path(folder), rounds)


main()
