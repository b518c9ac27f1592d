"""The tasks that import a model. Which they are is known only once its file has been read."""

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT, Json, Kind, Needs, Output, Process, Task, Value
from edgepipe.engine.tree import Tree
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError, some_of
from edgepipe.models.formats import check_suffix
from edgepipe.sources.source import Source
from edgepipe.sources.tasks import fetch_beside

MODEL = "model"
"""The task whose tree is the canonical ONNX, and whose value lists its inputs and outputs."""

MODEL_FILE = "model file"
DESCRIPTION = "inspect model"


def describe_tasks(
    files: Output, stated_format: str | None, layers: bool = False, after: tuple[str, ...] = ()
) -> list[Task]:
    find = Task(
        MODEL_FILE, f"{__name__}:find_file", Kind.PROBE, {"format": stated_format}, inputs={"files": files}, after=after
    )
    describe = Task(
        DESCRIPTION,
        f"{__package__}.describe:describe",
        params={"layers": layers},
        inputs={"model": Output(MODEL_FILE)},
        needs=Needs(Process.SHARED, memory_mb=100, copies={"model": 2}, tools=("onnx",)),
    )
    return [find, describe]


def import_task(source: Source, vault: Vault, settings: Json, step_outputs: dict[str, list[str]]) -> Task:
    """`step_outputs` has the step and name of the outputs beside a model that a step wrote, by relative path."""
    return Task(
        MODEL,
        f"{__name__}:plan_import",
        Kind.PROBE,
        params={"settings": settings, "source": source.conceal(vault), "step_outputs": step_outputs},
        values={"external_files": Value(DESCRIPTION, "external_files"), "file": Value(MODEL_FILE)},
    )


def find_file(probe: Probe) -> Result:
    tree = probe.inputs["files"]
    names = list(tree.files) if tree.is_file else [name for name in tree.files if name.lower().endswith(".onnx")]
    if len(names) != 1:
        raise InputError(f"{tree.root} holds {some_of(names) or 'no .onnx file'}; name one model file as the source")
    name = names[0].rpartition("/")[2]
    if not probe.params["format"]:
        check_suffix(name)
    return Result({OUT: Tree(name, {name: tree.files[names[0]]})}, value=names[0].partition("/")[2])


def plan_import(probe: Probe) -> Result:
    vault = probe.host.vault
    source = Source.reveal(probe.params["source"], vault)
    step_files = {path: Output(*output) for path, output in probe.params["step_outputs"].items()}
    if probe.values["file"]:
        source, step_files = source.inside(probe.values["file"]), {}
    inputs, tasks = {"model": Output(MODEL_FILE)}, []
    for position, relative in enumerate(probe.values["external_files"]):
        inputs[f"weights-{position}"], fetching = fetch_beside(source, relative, vault, step_files)
        tasks += fetching
    importing = Task(
        "import model",
        f"{__package__}.canonical:make_canonical",
        params=probe.params["settings"] | {"external_files": probe.values["external_files"]},
        inputs=inputs,
        needs=Needs(Process.SHARED, memory_mb=200, copies=dict.fromkeys(inputs, 4), tools=("onnx", "onnxruntime")),
    )
    return Result(then=(*tasks, importing))
