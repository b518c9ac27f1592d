"""Hands one job to the runner on a device, and brings back what it wrote."""

import json
import math
import pkgutil
from dataclasses import dataclass
from pathlib import Path

from edgepipe import NO_TELEMETRY
from edgepipe.devices.connect import address_of, open_device
from edgepipe.devices.device import RESULTS, Device, Shipment
from edgepipe.devices.platforms import Platform
from edgepipe.engine.children import python_module
from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.engine.tree import digest_of
from edgepipe.errors import CUT, InputError, TaskError
from edgepipe.models.plugins import plugins_in
from edgepipe.runtimes.registry import runtime_named
from edgepipe.toolchains.choice import NATIVE, PARTS
from edgepipe.toolchains.elf import unmet

_HARNESS, _JOB_FILE = "edgepipe.runner.harness", "job.json"
_GRACE_SECONDS = 30  # the runner's own alarm is for when the host cannot stop it


@dataclass(frozen=True)
class Finished:
    report: dict[str, Json]
    folder: Path

    @property
    def outputs(self) -> Path:
        return self.folder / "outputs.bin"


@dataclass(frozen=True)
class VendorJob:
    """For a runtime's VendorRunner, which runs it on the device and reports as our harness does.

    The report of a start has `runtime_version`, and what the program `accepts`, which later jobs get as that value.
    With the param `examine`, it also has `findings` for `doctor`, each a subject, a state and a message.
    That of a run adds `backend_used`, `settings`, and perhaps `notes`. A timing leaves out what the vendor does not
    measure: it may have a `mean_ms` of so many `runs` in place of `samples_ms`, and may have `layers`.
    """

    context: HostContext
    device: Device
    paths: dict[str, str]  # on the device: the runner's parts, and the `model` and `samples` if there are any
    timing: Json
    seconds: float


class Runner:
    """Without a `model` input it only starts, and without `samples` it only loads the model."""

    def __init__(self, context: HostContext) -> None:
        self._context = context
        self._runtime = runtime_named(context.params["runtime"])
        self.device: Device = open_device(context)

    def push(self) -> dict[str, str]:
        members = {"model": self._runtime.model_file}
        trees = {name: self._context.inputs.get(name) for name in (*PARTS, "model", "samples")}
        return self.device.push(
            {name: Shipment(tree, members.get(name, tree.root)) for name, tree in trees.items() if tree and tree.files}
        )

    def run(self, timing: Json = None, trace: bool = False) -> Finished:
        """One attempt."""
        context, paths, configured = self._context, self.push(), self._context.values.get("configured")
        samples = context.inputs["samples"].size if "samples" in paths else 0
        seconds = address_of(context).seconds_for(0 if timing else samples) + (timing["min_seconds"] if timing else 0)
        if vendor := self._runtime.vendor_runner:
            run = pkgutil.resolve_name(vendor.run)
            return self._checked(run(VendorJob(context, self.device, paths, timing, seconds)))
        job = {
            "adapter": self._runtime.adapter,
            "setup": configured and self._setup(paths["model"], configured["setup"]),
            "inputs": paths.get("samples"),
            "results": RESULTS,
            "cpus": configured and configured["cpus"],
            "timing": timing,
            "trace": trace,
            "seconds": math.ceil(seconds) + _GRACE_SECONDS,
        }
        argv, env = self._command(paths)
        files = {_JOB_FILE: json.dumps(job, ensure_ascii=False)}
        self.device.run(self._runtime.name, [*argv, _JOB_FILE], env | NO_TELEMETRY, files, seconds)
        folder = self.device.pull()
        report = json.loads((folder / "report.json").read_text(encoding="utf-8", errors="replace"))
        return self._checked(Finished(report, folder))

    def _checked(self, finished: Finished) -> Finished:
        report, configured = finished.report, self._context.values.get("configured")
        if "error" in report:
            remedy = f". Where the log names a layer, {CUT}" * report["error"].endswith("but cannot run it")
            raise self._context.failure(report["error"] + remedy)
        if configured and report["backend_used"] != configured["setup"]["backend"]:
            raise TaskError(
                f"{self._runtime.name} ran on {report['backend_used']}, not {configured['setup']['backend']}"
            )
        if configured and configured["cpus"] and not set(report["cpus"]) <= set(configured["cpus"]):
            raise TaskError(
                f"{self._runtime.name} moved itself to CPUs {report['cpus']}, not {configured['cpus']}; "
                "remove either `cores`, or the option that chooses cores, such as MNN's `power`"
            )
        return Finished(report | {"uploaded_bytes": self.device.uploaded_bytes}, finished.folder)

    def _setup(self, model: str, settings: Json) -> Json:
        inputs, signature = self._context.inputs, self._context.values["signature"]
        names: Json = {side: [tensor["name"] for tensor in signature[side]] for side in ("inputs", "outputs")}
        names["output_shapes"] = {each["name"]: each["shape"] for each in signature["outputs"]}
        folder = model.removesuffix(self._runtime.model_file.partition("/")[2])
        names["plugins"] = [folder + each for each in plugins_in(inputs["model"])]
        made_by = digest_of([settings, "runtime" in inputs and inputs["runtime"].digest])[:16]
        return {"model": model, "state": f"{self.device.state_folder(inputs['model'])}/{made_by}", **names, **settings}

    def _command(self, paths: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        if "runner" not in self._context.values:
            return python_module(_HARNESS), {}
        if self._context.values["runner"]["kind"] == NATIVE:
            return [paths["program"]], {"LD_LIBRARY_PATH": paths["runtime"]}
        bytecode = self.device.state_folder(self._context.inputs["runtime"])
        env = {"PYTHONPATH": ":".join(paths[part] for part in PARTS), "PYTHONPYCACHEPREFIX": bytecode}
        return ["python3", "-S", "-m", _HARNESS], env | {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}


def run_job(context: HostContext, trace: bool = False) -> Finished:
    runner = Runner(context)
    return runner.device.attempt(lambda: runner.run(trace=trace))


def check_runner(context: HostContext) -> Made:
    """Starts the runner alone, so that a missing library is named before any model is sent."""
    demands = context.values["runner"]["demands"] if "runner" in context.values else []
    if faults := list(unmet(demands, Platform(**context.values["platform"]))):
        raise InputError("\n".join(f"{address_of(context)}: {fault}" for fault in faults))
    return Made(value=run_job(context).report)


def infer(context: HostContext) -> Made:
    finished = run_job(context)
    return Made({OUT: finished.outputs}, {"uploaded_bytes": finished.report["uploaded_bytes"]})
