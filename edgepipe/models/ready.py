"""The tasks that take in a file of a runtime's own format."""

import posixpath

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT, Json, Kind, Needs, Output, Process, Task, Value
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError, unknown
from edgepipe.measure.ports import with_batch_of
from edgepipe.models.formats import MNN, NCNN, obvious_fault
from edgepipe.models.tasks import MODEL, ModelSource, beside, file_task
from edgepipe.runtimes.registry import readers_of, runtime_named
from edgepipe.sources.local import missing
from edgepipe.sources.source import Scheme, Source
from edgepipe.toolchains.installed import InstalledSdk

READY = "ready model"
"""Its tree is what the runtime loads. Its value is the file's signature, `precision` and `operators`."""

READY_FILE = "ready model file"


def ready_tasks(
    model: ModelSource, adopt: str, vault: Vault, after: tuple[str, ...] = (), sdk: InstalledSdk | None = None
) -> list[Task]:
    """Where only a vendor's tools can read the file, `sdk` is the manifest's. Default: the environment's."""
    weights = model.weights and [model.weights.task, model.weights.name]
    task = Task(
        READY,
        f"{__name__}:plan_adoption",
        Kind.PROBE,
        model.place(vault) | {"weights": weights, "adopt": adopt},
        inputs={"model": Output(READY_FILE)},
        values={"found": Value(READY_FILE)},
    )
    return [file_task(READY_FILE, model, after), sdk.serve(task) if sdk else task]


def plan_adoption(probe: Probe) -> Result:
    name, kind = probe.inputs["model"].root, probe.values["found"]["format"]
    if fault := probe.inputs["model"].is_file and obvious_fault(name, probe.path("model")):
        raise fault
    inputs, fetching = {"model": Output(READY_FILE)}, list[Task]()
    source = Source.reveal(probe.params["source"], probe.host.vault)
    if vendor := runtime_named(next(iter(readers_of(kind)))).vendor_runner:
        sdk = InstalledSdk.of(probe.params) or InstalledSdk.found(probe.host.vault, *vendor.find(None, None))
        return Result(then=(sdk.serve(Task(f"read the {kind} model", probe.params["adopt"], inputs=inputs)),))
    if probe.params["weights"]:
        inputs["weights"] = Output(*probe.params["weights"])
    elif kind == NCNN:
        inputs["weights"], fetching = beside(probe, f"{posixpath.splitext(name)[0]}.bin", "; or set `model.weights`")
    elif kind == MNN and source.scheme is Scheme.PATH and not missing(source.beside(f"{name}.weight")):
        inputs["weights"], fetching = beside(probe, f"{name}.weight")
    needs = Needs(Process.SHARED, memory_mb=100, copies=dict.fromkeys(inputs, 2), tools=("numpy",))
    return Result(then=(*fetching, Task(f"read the {kind} model", probe.params["adopt"], inputs=inputs, needs=needs)))


def stand_in_task(model: ModelSource) -> Task:
    """With no reference, the file's own inputs and outputs are the canonical ones."""
    params = {"shapes": model.shapes, "outputs": model.outputs}
    return Task(
        MODEL, f"{__name__}:stand_in", Kind.PROBE, params, inputs={OUT: Output(READY)}, values={"own": Value(READY)}
    )


def stand_in(probe: Probe) -> Result:
    shapes = probe.params["shapes"]
    inputs, outputs = (
        {each["name"]: real_valued(each) for each in probe.values["own"][side]} for side in ("inputs", "outputs")
    )
    for where, stated, known in (("inputs", shapes, inputs), ("outputs", probe.params["outputs"] or [], outputs)):
        if name := next((name for name in stated if name not in known), None):
            raise InputError(f"model.{where}: {unknown(where[:-1], name, known)}")
    for name, tensor in inputs.items():
        own = next(each for each in probe.values["own"]["inputs"] if each["name"] == name)
        if shapes.get(name) and with_batch_of(shapes[name], own)["shape"] not in (None, shapes[name]):
            raise InputError(
                f"model.inputs.{name}.shape is {shapes[name]}, but the file runs as it is, with {tensor['shape']}"
            )
        tensor["shape"] = shapes.get(name) or tensor["shape"]
        if tensor["shape"] is None:
            example = f'`model: {{inputs: {{"{name}": {{shape: [1, …]}}}}}}`'
            raise InputError(f'input "{name}" has an open shape; add {example}, or a `model.reference`')
    chosen = [outputs[name] for name in dict.fromkeys(probe.params["outputs"] or outputs)]
    return Result(probe.inputs, {"inputs": list(inputs.values()), "outputs": chosen, "is_stand_in": True})


def real_valued(port: Json) -> Json:
    return {"name": port["name"], "dtype": "float32" if "scale" in port else port["dtype"], "shape": port["shape"]}
