"""Hands one job to the runner on a device, and brings back what it wrote."""

import json
from dataclasses import dataclass
from pathlib import Path

from edgepipe.devices.connect import open_device
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import TaskError
from edgepipe.runtimes.registry import runtime_named


@dataclass(frozen=True)
class Finished:
    report: dict[str, Json]
    folder: Path
    model: Path

    @property
    def outputs(self) -> Path:
        return self.folder / "outputs.bin"


def run_job(context: Context, timing: Json = None, trace: bool = False) -> Finished:
    """Without a `samples` input, the model is only loaded."""
    configured, signature = context.values["configured"], context.values["signature"]
    runtime, device = runtime_named(configured["runtime"]), open_device(context)
    model = context.readable("model", runtime.model_file)
    names = {side: [tensor["name"] for tensor in signature[side]] for side in ("inputs", "outputs")}
    job = {
        "adapter": runtime.adapter,
        "setup": {"model": device.push(model), **names, **configured["setup"]},
        "inputs": device.push(context.path("samples")) if "samples" in context.inputs else None,
        "results": "results",
        "cpus": configured["cpus"],
        "timing": timing,
        "trace": trace,
    }
    job_file = context.folder / "job.json"
    job_file.write_text(json.dumps(job))
    device.run(runtime.name, [*device.python, "edgepipe.runner.harness", device.push(job_file)])
    folder = device.pull(job["results"])
    report = json.loads((folder / "report.json").read_text())
    if "error" in report:
        raise context.failure(report["error"])
    if report["backend_used"] != configured["setup"]["backend"]:
        raise TaskError(f"{runtime.name} ran on {report['backend_used']}, not {configured['setup']['backend']}")
    return Finished(report | {"uploaded_bytes": device.uploaded_bytes}, folder, model)


def infer(context: Context) -> Made:
    return Made({OUT: run_job(context).outputs})
