"""One calibration, and a recipe for each way of quantizing that the manifest asks for."""

from dataclasses import dataclass

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT, Json, Kind, Needs, Output, Process, Task, Value
from edgepipe.manifest.variants import Variant
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.planning.data import calibration_samples
from edgepipe.quantize.recipe import ANSWERS, CORRECTED, EQUALISED, HELD_OUT
from edgepipe.runtimes.registry import runtime_named

_CALIBRATE = "calibrate"
_CORES = 8
_TOOLS = ("onnx", "onnxruntime", "numpy")


@dataclass(frozen=True)
class FloatSource:
    """What a variant is made of."""

    model: Output  # the canonical one, unless a repair rewrote that
    reference: Output  # with the same tensors, and the canonical one's answers
    recipe: Output | None


def plan_recipe(builder: Builder, variant: Variant) -> FloatSource:
    settings, manifest = variant.quantize.model_dump(), builder.manifest
    repairs = settings["method"] == "auto" and variant.precision == "int8"
    judge = _judge(builder, variant) if repairs else None
    own = variant.quantize != manifest.quantize or variant.precision != "int8"
    own |= repairs and (variant.gates != manifest.gates or runtime_named(variant.runtime).rounds_around_zero)
    whose = f" for {variant.label}" * own
    task = Task(
        f"make {variant.precision} recipe{whose}",
        "edgepipe.quantize.search:make_recipe",
        params={"quantize": settings, "judge": judge, "for": f"int8{whose}"},
        inputs={"model": Output(MODEL), "statistics": Output(_calibrate(builder)), **(_held_out() if judge else {})},
        after=builder.guard(("quantize",), *[("gates",)] * repairs),
        needs=Needs(Process.SHARED, _CORES if repairs else 1, 300, {"model": 6 if repairs else 2}, tools=_TOOLS),
    )
    recipe = Output(builder.add(task, notes=True))
    if not repairs:
        return FloatSource(Output(MODEL), Output(MODEL), recipe)

    def chosen(version: str) -> Output:
        choose = Task(
            f"{version} model{whose}",
            f"{__name__}:choose_model",
            Kind.PROBE,
            inputs={"canonical": Output(MODEL), "rewritten": Output(task.id, version)},
            values={"is_rewritten": Value(task.id, "is_rewritten")},
        )
        return Output(builder.add(choose))

    return FloatSource(chosen(CORRECTED), chosen(EQUALISED), recipe)


def choose_model(probe: Probe) -> Result:
    return Result({OUT: probe.inputs["rewritten" if probe.values["is_rewritten"] else "canonical"]})


def plan_ranking(builder: Builder, variant: Variant, source: FloatSource) -> str:
    assert source.recipe
    task = Task(
        f"rank the layers of {variant.label}",
        "edgepipe.quantize.search:rank_layers",
        params={"judge": _judge(builder, variant)},
        inputs={"model": source.reference, "recipe": source.recipe, **_held_out()},
        needs=Needs(Process.SHARED, _CORES, 300, {"model": 6}, tools=_TOOLS),
    )
    return builder.add(task)


def plan_fingerprints(builder: Builder, model: Output) -> Output:
    task = Task(
        f"fingerprint the tensors of the {model.task}",
        "edgepipe.quantize.fingerprints:take_fingerprints",
        inputs={"model": model, "samples": Output(_CALIBRATE, HELD_OUT)},
        needs=Needs(Process.SHARED, memory_mb=500, copies={"model": 3}, tools=_TOOLS),
    )
    return Output(builder.add(task))


def _calibrate(builder: Builder) -> str:
    samples = calibration_samples(builder)
    task = Task(
        _CALIBRATE,
        "edgepipe.quantize.calibrate:calibrate",
        inputs={"model": Output(MODEL), "samples": Output(samples)},
        values={"count": Value(samples, "count")},
        needs=Needs(Process.SHARED, _CORES, 300, {"model": 4}, tools=_TOOLS),
    )
    return builder.add(task)


def _held_out() -> dict[str, Output]:
    return {name: Output(_CALIBRATE, name) for name in (HELD_OUT, ANSWERS)}


def _judge(builder: Builder, variant: Variant) -> Json:
    assert builder.manifest.model
    task = builder.manifest.model.task
    return {
        "gates": variant.gates.model_dump(exclude_none=True, exclude={"max_latency_ms", "metrics"}),
        "classifies": task.name == "classification",
        "output": task.output,
        "symmetric": runtime_named(variant.runtime).rounds_around_zero,
    }
