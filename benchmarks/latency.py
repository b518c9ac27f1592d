"""The latency that edgepipe reports for ResNet-18, beside a bare loop over the same runtime."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import EDGEPIPE, report
from benchmarks.resnet import write_resnet18

_RUNS = 40


def run(folder: Path, rounds: int) -> None:
    write_resnet18(folder / "model.onnx")
    protocol = f"{{processes: 1, min_runs: {_RUNS}, min_seconds: 0}}"
    (folder / "net.yaml").write_text(f"model: model.onnx\nruntimes: [onnxruntime, mnn]\nbenchmark: {protocol}")
    env = os.environ | {"EDGEPIPE_CACHE": str(folder / "cache")}

    def pair(runtime: str) -> tuple[float, float]:
        command = [EDGEPIPE, "run", "net.yaml", "--json", "--only", f"*/{runtime}/*"]
        printed = subprocess.check_output(command, cwd=folder, env=env, stderr=subprocess.DEVNULL)
        (variant,) = json.loads(printed)["variants"]
        arguments = (runtime, folder / variant["model"]["path"], variant["threads"], _RUNS)
        bare = subprocess.check_output([sys.executable, "-m", "benchmarks.bare_loop", *map(str, arguments)])
        return variant["latency_ms"]["median"], float(bare.split()[-1])

    for runtime in ("onnxruntime", "mnn"):
        # Processes differ by a few percent among themselves, so this takes many.
        ours, bare = map(statistics.median, zip(*(pair(runtime) for _ in range(4 * rounds)), strict=True))
        cells = (f"{ours:.2f} ms", f"{bare:.2f} ms", f"{ours / bare - 1:+.1%}", "within 3%")
        report(f"Reported latency, {runtime} (bare loop)", *cells, met=abs(ours / bare - 1) <= 0.03)
