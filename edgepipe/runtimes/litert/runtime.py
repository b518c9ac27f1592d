from edgepipe.devices.facts import Facts
from edgepipe.engine.task import Needs, Output, Task, Value
from edgepipe.manifest.fields import Section
from edgepipe.models.formats import TFLITE
from edgepipe.runtimes.runtime import ModelRequest, NativeSdk, ReadyFormat, Release, Runtime
from edgepipe.steps.environments import resolution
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
    """It has none."""


def _model_tasks(request: ModelRequest) -> tuple[Output, list[Task]]:
    tasks = conversion_tasks(request)
    if request.recipe:
        tasks.append(int8_task(f"quantize {request.label}", request, Output(tasks[-1].id)))
    elif request.precision == "int8":
        tasks += _vendor_tasks(request, tasks[-1].id)
    return Output(tasks[-1].id), tasks


def _vendor_tasks(request: ModelRequest, float_model: str) -> list[Task]:
    packages, label = resolution("LiteRT's quantizer", ["litert-quantizer==0.11.0"]), request.label
    samples = Task(
        f"lay out the calibration samples for {label}",
        "edgepipe.tflite.ranges:lay_out_samples",
        inputs={"samples": request.calibration()},
        values={"own": Value(float_model)},
        needs=editing(),
    )
    calibrate = Task(
        f"quantize {label}",
        f"{__package__}.vendor:calibrate",
        inputs={"model": Output(float_model), "samples": Output(samples.id)},
        values={"packages": Value(packages.id)},
        needs=Needs(cores=4, memory_mb=500, copies={"model": 8}),
    )
    adopt = Task(f"read the quantized {label}", ADOPT, inputs={"model": Output(calibrate.id)}, needs=editing(model=2))
    return [packages, samples, calibrate, adopt]


def _hardware_lacks(backend: str, precision: str, facts: Facts) -> str | None:
    if (backend, precision) == ("cpu", "fp16") and "asimdhp" not in facts.features:
        return "LiteRT computes in fp16 only on Arm CPUs from v8.2"
    return None


_ANDROID = Release("google-maven", "com/google/ai/edge/litert/litert/2.2.0/litert-2.2.0.aar")
_RELEASES = {
    **dict.fromkeys(("linux-aarch64", "linux-x86_64"), (Release("wheel", "ai-edge-litert==2.5.1"),)),
    **dict.fromkeys(("android-aarch64", "android-arm", "android-x86_64"), (_ANDROID,)),
}
_ACCELERATORS = tuple(f"libLiteRt{kind}Accelerator.so" for kind in ("Gpu", "ClGl", "OpenCl", "WebGpu"))

RUNTIME = Runtime(
    name="litert",
    package="ai-edge-litert",
    precisions={"cpu": ("fp32", "fp16", "int8"), "gpu": ("fp32", "fp16")},
    aliases={},
    options=Options,
    has_converter=True,
    model_file=MODEL_FILE,
    model_tasks=_model_tasks,
    adapter=f"{__package__}.adapter:LiteRtAdapter",
    sdk=NativeSdk(None, "LiteRt", (), _RELEASES, plugins=_ACCELERATORS),
    count_macs=COUNT_MACS,
    has_calibrator=True,
    also_imports=("ml_dtypes",),
    ready=ReadyFormat(TFLITE, ADOPT, lambda backend: KEEPS_STATE | OPENS_SHAPES if backend == "gpu" else KEEPS_STATE),
    hardware_lacks=_hardware_lacks,
)
