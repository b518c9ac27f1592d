"""Runs a framework's converter."""

import json
from importlib import resources
from typing import NamedTuple

from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json, Needs, Output, Process, Task, Value
from edgepipe.errors import InputError, TaskError
from edgepipe.models.formats import PYTORCH, TIMM, obvious_fault
from edgepipe.models.frameworks.timm_config import read_timm_config
from edgepipe.steps.environments import environment, resolution, tool_variables


class _Framework(NamedTuple):
    name: str
    program: str
    requires: list[str]


_TENSORFLOW = _Framework(
    "TensorFlow",
    "from_tensorflow",
    [
        "tensorflow-cpu==2.22.1; sys_platform == 'linux' and platform_machine == 'x86_64'",
        "tensorflow==2.22.1; sys_platform != 'linux' or platform_machine != 'x86_64'",
        *("keras==3.16.0", "tf2onnx==1.17.0", "onnx==1.24.0"),
    ],
)
_PYTORCH = _Framework("PyTorch", "from_torch", ["torch==2.13.0", "timm==1.0.32", "onnxscript==0.7.2", "onnx==1.24.0"])


def conversion_tasks(inputs: dict[str, Output], settings: Json) -> tuple[Task, ...]:
    """`inputs` has the model and perhaps its weights. `settings` has its format, shapes, flags and outputs."""
    framework = _PYTORCH if settings["format"] in (PYTORCH, TIMM) else _TENSORFLOW
    packages = resolution(framework.name, framework.requires)
    converting = Task(
        f"convert from {framework.name}",
        f"{__name__}:convert",
        params=settings | {"framework": framework.name, "program": framework.program},
        inputs=inputs,
        values={"packages": Value(packages.id)},
        needs=Needs(memory_mb=1000, copies=dict.fromkeys(inputs, 8)),
    )
    checking = Task(
        f"compare with {framework.name}",
        f"{__package__}.proof:check_proof",
        inputs={"converted": Output(converting.id)},
        values={"found": Value(converting.id)},
        needs=Needs(Process.SHARED, memory_mb=200, copies={"converted": 4}, tools=("onnxruntime", "numpy")),
    )
    return packages, converting, checking


def convert(context: HostContext) -> Made:
    params, tree, source = context.params, context.inputs["model"], context.copy("model")
    if tree.is_file and (fault := obvious_fault(tree.root, source)):
        raise fault
    name, preprocess = read_timm_config(source) if params["format"] == TIMM else (tree.root, None)
    python = environment(context, context.values["packages"]) / "bin" / "python"
    work, programs = context.folder / "converted", context.folder / "programs"
    package = programs.joinpath(*str(__package__).split("."))
    for folder in (work, package):
        folder.mkdir(parents=True)
    for file in ("exporting.py", "switches.py", f"{params['program']}.py"):
        (package / file).write_bytes(resources.files(__package__).joinpath(file).read_bytes())
    weights = str(context.copy("weights")) if "weights" in context.inputs else None
    (job := context.folder / "job.json").write_text(json.dumps(params | {"path": str(source), "weights": weights}))
    env = tool_variables() | {"PYTHONPATH": str(programs), "TF_CPP_MIN_LOG_LEVEL": "2", "HF_HUB_OFFLINE": "1"}
    env |= {"KERAS_HOME": str(context.folder), "KERAS_BACKEND": "tensorflow"}
    command = [str(python), "-m", f"{__package__}.{params['program']}", str(job)]
    try:
        context.run(params["framework"], command, work, env, shown=f"{params['program']} {name}")
    except TaskError as error:
        raise TaskError(f"{name} cannot be converted: {error}") from None
    if (refusal := work / "refusal.txt").exists():
        raise InputError(f"{name} {refusal.read_text(encoding='utf-8')}")
    return Made({OUT: work}, {"name": name, "preprocess": preprocess, "notes": []})
