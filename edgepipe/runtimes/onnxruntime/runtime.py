from typing import Literal

from pydantic import Field

from edgepipe.engine.task import Needs, Output, Process, Task
from edgepipe.manifest.fields import Section
from edgepipe.runtimes.runtime import ModelRequest, Runtime


class Options(Section):
    optimization: Literal["all", "extended", "basic", "none"] = "all"
    session: dict[str, str] = Field({}, description="Session configuration entries.")


def _model_tasks(request: ModelRequest) -> tuple[Output, list[Task]]:
    if request.recipe is None:
        return request.canonical, []
    task = Task(
        f"quantize {request.label}",
        f"{__package__}.int8:write_int8",
        inputs={"model": request.canonical, "recipe": request.recipe},
        needs=Needs(Process.SHARED, memory_mb=200, copies={"model": 5}, tools=("onnx", "onnxruntime", "numpy")),
    )
    return Output(task.id), [task]


RUNTIME = Runtime(
    name="onnxruntime",
    package="onnxruntime",
    precisions={"cpu": ("fp32", "int8"), "cuda": ("fp32",)},
    aliases={"gpu": "cuda"},
    options=Options,
    has_converter=False,
    model_file="model/model.onnx",
    model_tasks=_model_tasks,
    adapter=f"{__package__}.adapter:OnnxRuntimeAdapter",
    count_macs=f"{__package__}.operators:count_macs",
)
