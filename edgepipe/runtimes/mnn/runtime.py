from functools import partial
from typing import Literal

from pydantic import Field

from edgepipe.engine.task import Needs, Output, Process, Task
from edgepipe.manifest.fields import Section
from edgepipe.models.formats import MNN
from edgepipe.runtimes.runtime import (
    ModelRequest,
    NativeSdk,
    ReadyFormat,
    Release,
    Runtime,
    cpu_lacks_fp16,
    ranges_or_samples,
)


class Options(Section):
    power: Literal["normal", "high", "low"] = Field("normal", description="MNN's `BackendConfig::power`.")
    memory: Literal["normal", "high", "low"] = Field("normal", description="MNN's `BackendConfig::memory`.")


def _model_tasks(request: ModelRequest) -> tuple[Output, list[Task]]:
    tasks = [
        Task(
            f"convert {request.label}",
            f"{__package__}.convert:convert",
            params={"args": request.convert_args},
            inputs={"model": request.canonical},
            needs=Needs(memory_mb=100, copies={"model": 6}, tools=("MNN",)),
        )
    ]
    if request.precision == "int8":
        # From the float MNN file: given ONNX and scales at once, the converter breaks dense layers.
        tasks.append(
            Task(
                f"quantize {request.label}",
                f"{__package__}.int8:write_int8" if request.recipe else f"{__package__}.vendor:calibrate",
                inputs={"model": Output(tasks[0].id), **ranges_or_samples(request)},
                needs=Needs(Process.SHARED, memory_mb=200, copies={"model": 6}, tools=("MNN", "numpy")),
            )
        )
    return Output(tasks[-1].id), tasks


_VERSION = "3.6.1"
_ARCHIVE = f"alibaba/MNN/releases/download/{_VERSION}/mnn_{_VERSION}_%s_cpu_opencl_vulkan.zip"
_ANDROID = Release(
    "github", _ARCHIVE % "android_armv7_armv8", "46dc7e86d45b8d4e957db81d2603e0b7f6c9ce9b84092ffdcee1b843cbfc9d71"
)
# The releases hold no headers, and the archive of the source is hundreds of megabytes.
_HEADERS = [
    Release("github", f"alibaba/MNN/raw/{_VERSION}/include/MNN/{name}")
    for name in (
        *("ErrorCode.hpp", "HalideRuntime.h", "Interpreter.hpp", "MNNDefine.h", "MNNForwardType.h", "Tensor.hpp"),
        *("ImageProcess.hpp", "Matrix.h", "Rect.h"),
        *(f"expr/{each}.hpp" for each in ("Executor", "Expr", "ExprCreator", "MathOp", "Module", "NeuralNetWorkOp")),
    )
]
_RELEASES = {
    "linux-x86_64": (Release("github", _ARCHIVE % "linux_x64"), *_HEADERS),
    **dict.fromkeys(("android-aarch64", "android-arm"), (_ANDROID, *_HEADERS)),
}

RUNTIME = Runtime(
    name="mnn",
    package="MNN",
    precisions={"cpu": ("fp32", "fp16", "int8")}
    | dict.fromkeys(("opencl", "vulkan", "metal", "cuda"), ("fp32", "fp16")),
    aliases={"gpu": "opencl"},
    options=Options,
    has_converter=True,
    model_file="model/model.mnn",
    model_tasks=_model_tasks,
    adapter=f"{__package__}.adapter:MnnAdapter",
    sdk=NativeSdk("MNN/Interpreter.hpp", "MNN", ("MNN_Express", "MNN_CL", "MNN_Vulkan"), _RELEASES),
    count_macs=f"{__package__}.operators:count_macs",
    has_calibrator=True,
    ready=ReadyFormat(MNN, f"{__package__}.ready:adopt"),
    hardware_lacks=partial(cpu_lacks_fp16, "MNN"),
)
