"""Stored runs with chosen latencies, and a git repository."""

import json
import subprocess

import msgspec

from edgepipe.history.runs import Run
from edgepipe.results.document import Accuracy, Document, ModelFile, Status, VariantResult
from edgepipe.results.latency import summarize

ID = "host/mnn/cpu/fp32"


def variant(ms=10.0, name=ID, cosine=0.999, metrics=None, throttled=False, **fields):
    measured = {
        "model": ModelFile(None, 1000, "0" * 64, 0.0),
        "accuracy": Accuracy("real", 100, cosine, 1.0, metrics or {}, {}, {}),
        "latency_ms": ms and summarize([[ms * each] * 4 for each in (0.995, 1, 1.005)], throttled=throttled),
    }
    known = {"device": "host", "device_id": "d1", "runtime": "mnn", "backend": "cpu", "precision": "fp32", "threads": 1}
    return VariantResult(name, **known | {"status": Status.OK} | measured | fields)


def document(number, variants, **provenance):
    run_id = f"20260101-{number:06}-0000000"
    return Document(
        name="net",
        run_id=run_id,
        run_dir=f"results/net/{run_id}",
        started="2026-01-01T00:00:00+00:00",
        seconds=1,
        exit_status=0,
        tasks={},
        speedup_baselines={},
        models_dir=None,
        steps=[],
        steps_dir=None,
        failures=[],
        notes=[],
        variants=variants,
        provenance=provenance,
    )


def as_run(stored):
    return msgspec.convert(stored, Run, from_attributes=True)


def store(project, stored):
    return project.write(f"{stored.run_dir}/results.json", json.dumps(stored, default=vars))


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments]
    return subprocess.check_output(command, text=True).strip()


def commit(folder, message="change"):
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")
