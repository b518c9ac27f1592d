"""The tasks that import a model. Which they are is known only once its file has been read."""

import posixpath
from dataclasses import dataclass, field

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT, Json, Kind, Needs, Output, Process, Task, Value
from edgepipe.engine.tree import Tree
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError, some_of
from edgepipe.models.caffe.prototxt import read_net
from edgepipe.models.formats import CAFFE, ONNX, READY_FORMATS, TENSORFLOW, TFLITE, TIMM, format_of
from edgepipe.models.plugins import PLUGINS
from edgepipe.sources.local import missing, spelled_beside
from edgepipe.sources.source import Scheme, Source
from edgepipe.sources.tasks import fetch_beside

MODEL = "model"
"""The task whose tree is the canonical ONNX, and whose value lists its inputs and outputs."""

MODEL_FILE = "model file"
ONNX_FILE = "model as ONNX"
"""Its value has `notes`, and may have the model's own `name` and `preprocess`."""

DESCRIPTION = "inspect model"
_SAVED_MODEL = "saved_model.pb"


@dataclass(frozen=True)
class ModelSource:
    source: Source
    files: Output
    format: str | None = None
    weights: Output | None = None
    shapes: dict[str, list[int] | None] = field(default_factory=dict)
    outputs: list[str] | None = None
    flags: dict[str, bool] = field(default_factory=dict)  # the inputs whose value is 0 or 1; some may be booleans
    # The step and name of the outputs beside a model that a step wrote, by relative path.
    step_outputs: dict[str, list[str]] = field(default_factory=dict)

    @property
    def settings(self) -> Json:
        return {"shapes": self.shapes, "outputs": self.outputs, "flags": self.flags}

    def place(self, vault: Vault) -> Json:
        return {"source": self.source.conceal(vault), "step_outputs": self.step_outputs}


def file_task(task_id: str, model: ModelSource, after: tuple[str, ...]) -> Task:
    params, inputs = {"format": model.format}, {"files": model.files}
    return Task(task_id, f"{__name__}:find_file", Kind.PROBE, params, inputs=inputs, after=after)


def describe_tasks(model: ModelSource, vault: Vault, layers: bool = False, after: tuple[str, ...] = ()) -> list[Task]:
    weights = model.weights and [model.weights.task, model.weights.name]
    convert = Task(
        ONNX_FILE,
        f"{__name__}:plan_conversion",
        Kind.PROBE,
        model.place(vault) | {"weights": weights} | model.settings,
        inputs={"model": Output(MODEL_FILE)},
        values={"found": Value(MODEL_FILE)},
    )
    describe = Task(
        DESCRIPTION,
        f"{__package__}.describe:describe",
        params={"layers": layers},
        inputs={"model": Output(ONNX_FILE)},
        needs=Needs(Process.SHARED, memory_mb=100, copies={"model": 2}, tools=("onnx",)),
    )
    return [file_task(MODEL_FILE, model, after), convert, describe]


def import_task(model: ModelSource, vault: Vault, plugins: Output | None) -> Task:
    return Task(
        MODEL,
        f"{__name__}:plan_import",
        Kind.PROBE,
        params=model.place(vault) | {"settings": model.settings, PLUGINS: plugins and [plugins.task, plugins.name]},
        values={"external_files": Value(DESCRIPTION, "external_files"), "found": Value(MODEL_FILE)},
    )


def find_file(probe: Probe) -> Result:
    tree = probe.inputs["files"]
    if f"{tree.root}/{_SAVED_MODEL}" in tree.files:
        return Result({OUT: tree}, {"member": "", "format": TENSORFLOW})
    if tree.root == _SAVED_MODEL:
        raise InputError(f"{_SAVED_MODEL} is only a part of a SavedModel; name its folder as the source")
    names = [name for name in tree.files if tree.is_file or name.lower().endswith((".onnx", ".prototxt"))]
    if len(names) != 1:
        raise InputError(f"{tree.root} holds {some_of(names) or 'no .onnx file'}; name one model file as the source")
    name = posixpath.basename(names[0])
    found = {"member": names[0].partition("/")[2], "format": probe.params["format"] or format_of(name)}
    return Result({OUT: Tree(name, {name: tree.files[names[0]]})}, found)


def plan_conversion(probe: Probe) -> Result:
    name, stated_weights = probe.inputs["model"].root, probe.params["weights"]
    kind = probe.values["found"]["format"]
    if kind in READY_FORMATS and kind != TFLITE:
        raise InputError(f"{name} cannot be made ONNX, so it is no reference; it runs when `model.source` names it")
    if stated_weights and kind not in (CAFFE, TIMM):
        raise InputError(f"model.weights is for Caffe, timm, MNN and ncnn, and {name} is none of these; remove it")
    if kind == ONNX:
        return Result({OUT: probe.inputs["model"]}, {"notes": []})
    if name.lower().endswith(".caffemodel"):
        raise InputError(f"{name} holds only weights; name its prototxt as `model.source`, and this as `model.weights`")
    inputs = {"model": Output(MODEL_FILE)}
    fetching: list[Task] = []
    if twin := {CAFFE: f"{posixpath.splitext(name)[0]}.caffemodel", TIMM: "model.safetensors"}.get(kind):
        try:
            inputs["weights"], fetching = (
                (Output(*stated_weights), []) if stated_weights else beside(probe, twin, "; or set `model.weights`")
            )
        except InputError:
            if kind == CAFFE:
                read_net(name, probe.path("model"))  # a solver has no weights, and that is not what is wrong
            raise
    if kind != CAFFE:
        from edgepipe.models.frameworks.tasks import conversion_tasks

        settings = {"format": kind} | {key: probe.params[key] for key in ("shapes", "outputs", "flags")}
        return Result(then=(*fetching, *conversion_tasks(inputs, settings)))
    convert = Task(
        "convert from Caffe",
        f"{__package__}.caffe.importer:import_caffe",
        params={"shapes": probe.params["shapes"]},
        inputs=inputs,
        needs=Needs(Process.SHARED, memory_mb=200, copies={"weights": 6}, tools=("onnx", "numpy")),
    )
    return Result(then=(*fetching, convert))


def plan_import(probe: Probe) -> Result:
    inputs, tasks = {"model": Output(ONNX_FILE)}, []
    for position, relative in enumerate(probe.values["external_files"]):
        inputs[f"weights-{position}"], fetching = beside(probe, relative)
        tasks += fetching
    if plugins := probe.params[PLUGINS]:
        inputs[PLUGINS] = Output(*plugins)
    importing = Task(
        "import model",
        f"{__package__}.canonical:make_canonical",
        params=probe.params["settings"] | {"external_files": probe.values["external_files"]},
        inputs=inputs,
        needs=Needs(Process.SHARED, memory_mb=200, copies=dict.fromkeys(inputs, 4), tools=("onnx", "onnxruntime")),
    )
    return Result(then=(*tasks, importing))


def beside(probe: Probe, relative: str, remedy: str = "") -> tuple[Output, list[Task]]:
    source = Source.reveal(probe.params["source"], probe.host.vault)
    step_files = {path: Output(*output) for path, output in probe.params["step_outputs"].items()}
    if member := probe.values["found"]["member"]:
        source, step_files = source.inside(member), {}
    if source.scheme is Scheme.PATH:
        relative = spelled_beside(source, relative)
        if reason := missing(source.beside(relative)):
            raise InputError(f"{source} needs its weights: {reason}{remedy}")
    return fetch_beside(source, relative, probe.host.vault, step_files)
