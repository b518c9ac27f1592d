"""The graph for `diagnose`: each variant made anew with every layer as an output, and run on its device."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgepipe.engine.task import Needs, Output, Process, Task, Value
from edgepipe.errors import InputError
from edgepipe.manifest.nodes import ManifestError
from edgepipe.manifest.preprocess import Preprocess
from edgepipe.manifest.ready import ready_format
from edgepipe.manifest.variants import Variant, select_variants
from edgepipe.models.formats import TFLITE
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.planning.conversion import plan_conversion, plan_float_source
from edgepipe.planning.data import EVALUATION_FILES, input_settings, own_preprocess, preprocess_spec
from edgepipe.planning.devices import RunnerTasks, plan_device, plan_runners
from edgepipe.planning.evaluation import EvaluationTasks, place_reference, plan_evaluation
from edgepipe.planning.model import plan_model
from edgepipe.planning.quantization import plan_ranking
from edgepipe.planning.running import place_variant
from edgepipe.planning.steps import plan_steps

_NEEDS = Needs(Process.SHARED, memory_mb=500, tools=("onnx", "onnxruntime", "numpy"))


@dataclass(frozen=True)
class Probed:
    """Ids."""

    variant: Variant
    model: Output  # the variant's own, with no taps
    layers: str
    ranking: str | None


def plan_diagnosis(builder: Builder, only: Sequence[str]) -> tuple[list[Probed], str | None]:
    """Also returns the task that checks the preprocessing, where there are real samples."""
    manifest = builder.manifest
    if not manifest.model or manifest.model.reference or ready_format(manifest) not in (None, TFLITE):
        raise InputError(
            "diagnose makes each variant anew with its layers as outputs, so it needs a float `model.source`"
        )
    variants = [each for each in select_variants(builder.loaded.variants, only) if not each.impossible]
    plan_model(builder, manifest.model, None)
    evaluation = plan_evaluation(builder, manifest.model, has_reference=True)
    names = dict.fromkeys(each.device for each in variants)
    runners = plan_runners(
        builder, {name: plan_device(builder, name, manifest.devices[name]) for name in names}, variants
    )
    few = Task(
        "choose samples to follow",
        f"{__package__}.taps:few_samples",
        inputs={"samples": Output(evaluation.samples)},
        values={"count": Value(evaluation.samples, "count")},
        needs=_NEEDS,
    )
    probed = [_plan_variant(builder, each, runners[each.device, each.label], builder.add(few)) for each in variants]
    preprocessing = _plan_preprocessing(builder, evaluation) if evaluation.real else None
    plan_steps(builder, everything=False)
    if builder.problems:
        raise ManifestError(builder.problems)
    return probed, preprocessing


def _plan_variant(builder: Builder, variant: Variant, runner: RunnerTasks, samples: str) -> Probed:
    source = plan_float_source(builder, variant)
    tapped, right = (
        Output(
            builder.add(Task(f"tap the {each.task}", f"{__package__}.taps:tap", inputs={"model": each}, needs=_NEEDS))
        )
        for each in (source.model, source.reference)
    )
    reference = place_reference(builder, f"the layers of the {source.reference.task}", right.task)

    own = plan_conversion(builder, variant, runner, source)

    def answers(model: Output, canonical: str) -> Output:
        placement = place_variant(builder, variant, model, runner, canonical)
        inference = builder.add(placement.inference(placement.translated(builder, "inputs", samples)))
        return placement.translated(builder, "outputs", inference)

    compare = Task(
        f"compare the layers of {variant.id}",
        f"{__package__}.taps:compare_layers",
        inputs={
            "reference": Output(builder.add(reference.inference(Output(samples)))),
            "outputs": answers(plan_conversion(builder, variant, runner, source, tapped), tapped.task),
            "untapped": answers(own, MODEL),
        },
        values={"layers": Value(tapped.task, "layers")},
        needs=_NEEDS,
    )
    ranks = source.recipe and variant.precision == "int8"
    return Probed(variant, own, builder.add(compare), plan_ranking(builder, variant, source) if ranks else None)


def _plan_preprocessing(builder: Builder, evaluation: EvaluationTasks) -> str:
    preprocess = builder.manifest.preprocess
    task = Task(
        "check the preprocessing",
        f"{__package__}.preprocessing:check",
        params={
            "inputs": input_settings(builder),
            "preprocess": None if preprocess and preprocess.function else preprocess_spec(preprocess or Preprocess()),
        },
        inputs={"model": Output(MODEL), "samples": Output(evaluation.samples)}
        | ({"labels": Output(evaluation.labels)} if evaluation.labels else {}),
        values={
            "count": Value(evaluation.samples, "count"),
            "kind": Value(EVALUATION_FILES, "kind"),
            "classifier": Value(evaluation.classifier),
            **own_preprocess(builder),
        },
        needs=_NEEDS,
    )
    return builder.add(task)
