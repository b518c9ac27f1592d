from functools import partial

from pydantic import Field, NonNegativeInt

from edgepipe.engine.task import Needs, Output, Process, Task, Value
from edgepipe.manifest.fields import Section
from edgepipe.runtimes.runtime import ModelRequest, NativeSdk, ReadyFormat, Release, Runtime, cpu_lacks_fp16


class Options(Section):
    winograd: bool = Field(True, description="ncnn's `use_winograd_convolution`.")
    sgemm: bool = Field(True, description="ncnn's `use_sgemm_convolution`.")
    packing: bool = Field(True, description="ncnn's `use_packing_layout`.")
    gpu: NonNegativeInt | None = Field(None, description="The number of the Vulkan device. Default: ncnn's choice.")
    allow_cpu_layers: bool = Field(False, description="On Vulkan, lets a layer without a shader run on the CPU.")


def _model_tasks(request: ModelRequest) -> tuple[Output, list[Task]]:
    prepare = Task(
        f"prepare {request.label}",
        f"{__package__}.prepare:prepare",
        inputs={"model": request.canonical},
        needs=Needs(Process.SHARED, memory_mb=200, copies={"model": 3}, tools=("onnx", "numpy")),
    )
    convert = Task(
        f"convert {request.label}",
        f"{__package__}.convert:convert",
        params={"args": request.convert_args},
        inputs={"model": request.canonical, "prepared": Output(prepare.id)},
        needs=Needs(memory_mb=200, copies={"model": 8}),
    )
    if not request.recipe:
        return Output(convert.id), [prepare, convert]
    quantize = Task(
        f"quantize {request.label}",
        f"{__package__}.int8:write_int8",
        inputs={
            "model": Output(convert.id),
            "prepared": Output(prepare.id),
            "recipe": request.recipe,
            "fingerprints": request.fingerprints(),
        },
        values={"signature": Value(convert.id)},
        needs=Needs(Process.SHARED, memory_mb=300, copies={"model": 4}, tools=("ncnn", "numpy")),
    )
    return Output(quantize.id), [prepare, convert, quantize]


_VERSION = "20260526"
_ARCHIVE = f"Tencent/ncnn/releases/download/{_VERSION}/ncnn-{_VERSION}-%s-shared.zip"
_RELEASES = {
    "linux-x86_64": (Release("github", _ARCHIVE % "ubuntu-2204"),),
    **dict.fromkeys(
        ("android-aarch64", "android-arm", "android-x86_64"), (Release("github", _ARCHIVE % "android-vulkan"),)
    ),
}

RUNTIME = Runtime(
    name="ncnn",
    package="ncnn",
    precisions={"cpu": ("fp32", "fp16", "int8"), "vulkan": ("fp32", "fp16")},
    aliases={"gpu": "vulkan"},
    options=Options,
    has_converter=True,
    model_file="model/model.param",
    model_tasks=_model_tasks,
    adapter=f"{__package__}.adapter:NcnnAdapter",
    sdk=NativeSdk("ncnn/net.h", "ncnn", (), _RELEASES),
    count_macs=f"{__package__}.operators:count_macs",
    rounds_around_zero=True,
    ready=ReadyFormat("ncnn", f"{__package__}.ready:adopt"),
    hardware_lacks=partial(cpu_lacks_fp16, "ncnn"),
)
