from typing import Literal

from pydantic import Field

from edgepipe.engine.task import Needs, Output, Process, Task
from edgepipe.manifest.fields import Section
from edgepipe.runtimes.runtime import ModelRequest, NativeSdk, Release, Runtime, ranges_or_samples


class Options(Section):
    optimization: Literal["all", "extended", "basic", "none"] = Field(
        "all", description="The level of graph optimisation."
    )
    session: dict[str, str] = Field({}, description="Session configuration entries.")


def _model_tasks(request: ModelRequest) -> tuple[Output, list[Task]]:
    if request.precision != "int8":
        return request.canonical, []
    task = Task(
        f"quantize {request.label}",
        f"{__package__}.int8:write_int8",
        inputs={"model": request.canonical, **ranges_or_samples(request)},
        needs=Needs(Process.SHARED, memory_mb=200, copies={"model": 5}, tools=("onnx", "onnxruntime", "numpy")),
    )
    return Output(task.id), [task]


_VERSION = "1.32.0"
_LINUX = f"microsoft/onnxruntime/releases/download/v{_VERSION}/onnxruntime-linux-%s-{_VERSION}.tgz"
_ANDROID = f"com/microsoft/onnxruntime/onnxruntime-android/{_VERSION}/onnxruntime-android-{_VERSION}.aar"
_RELEASES = {
    "linux-aarch64": (Release("github", _LINUX % "aarch64"),),
    "linux-x86_64": (Release("github", _LINUX % "x64"),),
    **{f"android-{arch}": (Release("maven", _ANDROID),) for arch in ("aarch64", "arm", "x86_64")},
}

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
    sdk=NativeSdk("onnxruntime_c_api.h", "onnxruntime", (), _RELEASES),
    count_macs=f"{__package__}.operators:count_macs",
    has_calibrator=True,
    loads_plugins=True,
)
