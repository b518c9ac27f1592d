from typing import Literal

from pydantic import Field

from edgepipe.devices.facts import Facts
from edgepipe.engine.task import Output, Task, Value
from edgepipe.manifest.fields import OneOrMore, Section
from edgepipe.models.formats import TFLITE
from edgepipe.runtimes.runtime import ModelRequest, NativeSdk, ReadyFormat, Release, Runtime
from edgepipe.tflite.tasks import (
    ADOPT,
    COUNT_MACS,
    KEEPS_STATE,
    MODEL_FILE,
    OPENS_SHAPES,
    conversion_tasks,
    editing,
    int8_task,
)


class Options(Section):
    fallback: OneOrMore[Literal["CpuAcc", "CpuRef"]] | None = Field(
        None, description="For layers that the backend lacks."
    )
    fast_math: bool = Field(False, description="Allows Winograd convolutions.")


def _model_tasks(request: ModelRequest) -> tuple[Output, list[Task]]:
    assert request.libraries, "it has only the native runner"
    tasks, place = conversion_tasks(request), f"{request.device}/{request.label}"
    tasks.append(
        Task(
            f"fit {place} to its SDK{', for int8' * bool(request.recipe)}",
            f"{__package__}.convert:convert",
            params={"for_int8": bool(request.recipe)},
            inputs={"model": Output(tasks[-1].id)},
            values={"libraries": request.libraries, "layouts": Value(tasks[1].id)},
            needs=editing(model=4),
        )
    )
    if request.recipe:
        # Its parser refuses dense layers with a scale for each channel, and CpuAcc's int8 mean is wrong.
        limits = {"dense_per_tensor": True, "in_float": ["MEAN"]}
        tasks.append(int8_task(f"quantize {place}", request, Output(tasks[-1].id), **limits))
    return Output(tasks[-1].id), tasks


def _hardware_lacks(backend: str, precision: str, facts: Facts) -> str | None:
    if (backend, precision) == ("CpuAcc", "fp16") and "asimdhp" not in facts.features:
        return "Arm NN computes in fp16 only on Arm CPUs from v8.2"
    return None


_BACKENDS = ("CpuAcc", "GpuAcc", "CpuRef")
_RELEASES = {
    "linux-aarch64": (Release("github", "ARM-software/armnn/releases/download/v24.05/ArmNN-linux-aarch64.tar.gz"),)
}
# What its parser lacks in one release or another.
_CONVERTED_FOR = KEEPS_STATE | OPENS_SHAPES | {"DEQUANTIZE", "PRELU", "PADV2", "RELU_0_TO_1", "BATCH_MATMUL"}

RUNTIME = Runtime(
    name="armnn",
    package=None,
    precisions=dict.fromkeys(_BACKENDS, ("fp32", "fp16", "int8")),
    aliases={"cpu": "CpuAcc", "gpu": "GpuAcc"},
    options=Options,
    has_converter=True,
    model_file=MODEL_FILE,
    model_tasks=_model_tasks,
    adapter=None,
    sdk=NativeSdk(
        "armnn/ArmNN.hpp",
        "armnn",
        (),
        _RELEASES,
        required_libraries=("armnnTfLiteParser",),
        plugins=tuple(f"Arm_{backend}_backend.so" for backend in _BACKENDS),
    ),
    count_macs=COUNT_MACS,
    ready=ReadyFormat(TFLITE, ADOPT, lambda backend: _CONVERTED_FOR),
    hardware_lacks=_hardware_lacks,
)
