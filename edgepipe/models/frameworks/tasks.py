"""Runs a framework's converter."""

import json
import os
from importlib import resources

from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json, Needs, Output, Process, Task, Value
from edgepipe.errors import InputError, TaskError
from edgepipe.models.formats import obvious_fault
from edgepipe.steps.environments import environment

_TENSORFLOW = [
    "tensorflow-cpu==2.22.1; sys_platform == 'linux' and platform_machine == 'x86_64'",
    "tensorflow==2.22.1; sys_platform != 'linux' or platform_machine != 'x86_64'",
    *("keras==3.16.0", "tf2onnx==1.17.0", "onnx==1.24.0"),
]


def conversion_tasks(model: Output, settings: Json) -> tuple[Task, ...]:
    """`settings` has the format, and the manifest's shapes and outputs."""
    packages = Task(
        "resolve TensorFlow",
        "edgepipe.steps.environments:resolve",
        params={"requires": _TENSORFLOW},
        needs=Needs(cores=0),
        keyed_on_code=False,
    )
    converting = Task(
        "convert from TensorFlow",
        f"{__name__}:convert",
        params=settings,
        inputs={"model": model},
        values={"packages": Value(packages.id)},
        needs=Needs(memory_mb=1000, copies={"model": 8}),
    )
    checking = Task(
        "compare with TensorFlow",
        f"{__package__}.proof:check_proof",
        inputs={"converted": Output(converting.id)},
        values={"name": Value(converting.id)},
        needs=Needs(Process.SHARED, memory_mb=200, copies={"converted": 4}, tools=("onnxruntime", "numpy")),
    )
    return packages, converting, checking


def convert(context: HostContext) -> Made:
    tree, source, work = context.inputs["model"], context.copy("model"), context.folder / "converted"
    if tree.is_file and (fault := obvious_fault(tree.root, source)):
        raise fault
    python = environment(context, context.values["packages"]) / "bin" / "python"
    work.mkdir()
    (job := context.folder / "job.json").write_text(json.dumps(context.params | {"path": str(source)}))
    script = str(resources.files(__package__) / "from_tensorflow.py")
    env = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "KERAS_HOME": str(context.folder), "KERAS_BACKEND": "tensorflow"}
    try:
        context.run("TensorFlow", [str(python), "-I", script, str(job)], work, env, shown=f"tf2onnx {tree.root}")
    except TaskError as error:
        raise TaskError(f"{tree.root} is cut short, is in another format, or cannot be converted: {error}") from None
    if (refusal := work / "refusal.txt").exists():
        raise InputError(f"{tree.root} {refusal.read_text(encoding='utf-8')}")
    return Made({OUT: work}, tree.root)
