"""One calibration, and a recipe for each way of quantizing that the manifest asks for."""

from edgepipe.engine.task import Needs, Output, Process, Task, Value
from edgepipe.manifest.variants import Variant
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.planning.data import calibration_samples, one_calibration_sample

_CALIBRATE = "calibrate"
_CALIBRATION_CORES = 8


def plan_recipe(builder: Builder, variant: Variant) -> Output:
    if _CALIBRATE not in builder.tasks:
        samples = calibration_samples(builder)
        needs = Needs(Process.SHARED, _CALIBRATION_CORES, 300, {"model": 4}, tools=("onnx", "onnxruntime", "numpy"))
        builder.add(
            Task(
                _CALIBRATE,
                "edgepipe.quantize.calibrate:calibrate",
                inputs={"model": Output(MODEL), "samples": Output(samples)},
                values={"count": Value(samples, "count")},
                needs=needs,
            )
        )
    settings = variant.quantize.model_dump()
    own = settings != builder.manifest.quantize.model_dump()
    recipe = Task(
        f"make int8 recipe for {variant.label}" if own else "make int8 recipe",
        "edgepipe.quantize.recipe:make_recipe",
        params=settings,
        inputs={"ranges": Output(_CALIBRATE)},
        after=builder.guard(("quantize",)),
    )
    return Output(builder.add(recipe))


def plan_fingerprints(builder: Builder) -> Output:
    task = Task(
        "fingerprint tensors",
        "edgepipe.quantize.fingerprints:take_fingerprints",
        inputs={"model": Output(MODEL), "samples": Output(one_calibration_sample(builder))},
        needs=Needs(Process.SHARED, memory_mb=500, copies={"model": 3}, tools=("onnx", "onnxruntime", "numpy")),
    )
    return Output(builder.add(task))
