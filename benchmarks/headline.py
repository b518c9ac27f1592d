"""The whole time of the Inception v3 example, with default settings. It has no peer."""

import statistics
import subprocess
from pathlib import Path

from benchmarks.harness import EDGEPIPE, Contender, report

EXAMPLE = "manifests/inception_v3.yaml"


def write_example(folder: Path) -> None:
    subprocess.run([EDGEPIPE, "init", "--example", "inception_v3"], cwd=folder, check=True, capture_output=True)


def made_four_models(folder: Path) -> bool:
    return len(list(folder.glob("results/*/models/*/*/*/model.*"))) == 4


def run(folder: Path, rounds: int) -> None:
    write_example(folder)
    for work, command, cold in (("cold", "run", True), ("cached", "run", False), ("cached", "build", False)):
        ours = Contender((EDGEPIPE, command, EXAMPLE), folder, ("cache", "results"), lambda: made_four_models(folder))
        seconds = statistics.median(ours.seconds(cold) for _ in range(rounds))
        report(f"Inception v3 example, `{command}`, {work}", f"{seconds:.2f} s", "", "", "", met=True)
