"""`history` and `report` over a long history. They have no peer."""

import json
import os
import random
import statistics
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.harness import EDGEPIPE, Contender, report
from benchmarks.resnet import write_resnet18
from edgepipe.results.document import new_run_id
from edgepipe.results.files import write_document

_RUNS, _VARIANTS, _TARGET_SECONDS = 1000, 20, 2
_MANIFEST = "model: net.onnx\nruntimes: [onnxruntime]\nbenchmark: {processes: 5, min_runs: 64}\n"


def write_history(folder: Path, runs: int) -> None:
    """Copies of a real run with the nightly protocol, with a little noise, and a new model every tenth run."""
    write_resnet18(folder / "net.onnx")
    (folder / "net.yaml").write_text(_MANIFEST)
    command = [EDGEPIPE, "run", "net.yaml", "--json", "--out", "first"]
    env = os.environ | {"EDGEPIPE_CACHE": str(folder / "cache")}
    run, noise = (
        json.loads(subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True).stdout),
        random.Random(0),
    )
    (first,) = run["variants"]
    for night in range(runs):
        started = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=night)
        run |= {"run_id": new_run_id(started), "started": started.isoformat(), "variants": []}
        run["provenance"]["inputs"]["model.source"]["sha256"] = f"{night // 10:064x}"[::-1]
        for number in range(_VARIANTS):
            latency = first["latency_ms"] | {"median": (number + 5) * noise.gauss(1, 0.02), "disturbed": False}
            run["variants"].append(first | {"id": f"host/v{number}/cpu/fp32", "latency_ms": latency})
        (run_dir := folder / "results" / "net" / run["run_id"]).mkdir(parents=True)
        write_document(run_dir / "results.json", run)


def run(folder: Path, rounds: int) -> None:
    write_history(folder, _RUNS)
    megabytes = sum(each.stat().st_size for each in folder.glob("results/*/*/results.json")) / 1e6
    checks = {
        "history": lambda: f"{_RUNS} runs" in (folder / "log.txt").read_text(),
        "report": lambda: any(each.read_text().count("<svg") > _VARIANTS for each in folder.glob("results/*/*/*.html")),
    }
    for command, check in checks.items():
        ours = Contender((EDGEPIPE, command, "net.yaml"), folder, ("cache",), check)
        seconds = statistics.median(ours.seconds(cold=True) for _ in range(rounds))
        work = f"`{command}` over {_RUNS:,} runs of {_VARIANTS} variants ({megabytes:.0f} MB)"
        report(work, f"{seconds:.2f} s", "", "", f"under {_TARGET_SECONDS} s", seconds < _TARGET_SECONDS)
