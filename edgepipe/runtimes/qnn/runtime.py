from typing import Literal

from pydantic import Field

from edgepipe.devices.facts import Facts
from edgepipe.devices.socs import find_soc
from edgepipe.engine.task import Kind, Needs, Output, Process, Task, Value
from edgepipe.manifest.fields import Section
from edgepipe.runtimes.runtime import ModelRequest, NativeSdk, Runtime, ranges_or_samples

PACKAGE = "onnxruntime-qnn"
_TOOLS = (PACKAGE, "onnxruntime", "onnx")
PerformanceMode = Literal[
    "burst", "sustained_high_performance", "high_performance", "balanced", "low_balanced", "power_saver", "default"
]


class Options(Section):
    performance: PerformanceMode = Field("burst", description="QNN's htp_performance_mode.")


def _model_tasks(request: ModelRequest) -> tuple[Output, list[Task]]:
    name = f"{request.device}/{request.label}"
    target = Task(
        f"choose the QNN target for {request.device}",
        f"{__package__}.target:choose_target",
        Kind.PROBE,
        {"device": request.device},
        values={"chip": request.soc()},
    )
    quantize = Task(
        f"quantize {request.label} to {request.precision}",
        f"{__package__}.int8:write_int8",
        params={"precision": request.precision},
        inputs={"model": request.canonical, **ranges_or_samples(request)},
        needs=Needs(Process.SHARED, memory_mb=200, copies={"model": 5}, tools=("onnx", "onnxruntime", "numpy")),
    )
    compiling = Task(
        f"compile {name} in {request.precision}",
        f"{__package__}.convert:convert",
        params={"args": request.convert_args},
        inputs={"model": Output(quantize.id)},
        values={"soc_model": Value(target.id), "macs": Value(quantize.id)},
        needs=Needs(memory_mb=500, copies={"model": 30}, tools=_TOOLS),
    )
    return Output(compiling.id), [target, quantize, compiling]


def _is_emulator(facts: Facts) -> bool:
    return facts.arch == "x86_64"


def _hardware_lacks(backend: str, precision: str, facts: Facts) -> str | None:
    soc = find_soc(facts.soc)
    if _is_emulator(facts) or (soc and soc.has_htp):
        return None
    return f"QNN's NPU backend needs a Snapdragon with an HTP, and this device's chip is {facts.soc or 'unknown'}"


_HEXAGONS = (68, 69, 73, 75, 79, 81)
RUNTIME = Runtime(
    name="qnn",
    package=PACKAGE,
    precisions={"htp": ("int8", "w8a16")},
    aliases={"npu": "htp", "dsp": "htp"},
    options=Options,
    has_converter=True,
    model_file="model/model.onnx",
    model_tasks=_model_tasks,
    adapter="edgepipe.runtimes.onnxruntime.adapter:OnnxRuntimeAdapter",
    sdk=NativeSdk(
        "onnxruntime_c_api.h",
        "onnxruntime",
        (),
        {},
        plugins=(
            *("libonnxruntime_providers_qnn.so", "libQnnHtp.so", "libQnnSystem.so"),
            *(f"libQnnHtpV{version}Stub.so" for version in _HEXAGONS),
        ),
        firmware="libQnnHtpV*Skel.so",
    ),
    count_macs=f"{__package__}.operators:count_macs",
    has_calibrator=True,
    is_extra=True,
    is_emulator=_is_emulator,
    also_imports=("onnxruntime",),
    hardware_lacks=_hardware_lacks,
)
