"""One variant: its model, a trial, the accuracy check, and timings."""

import dataclasses
from dataclasses import dataclass, field

from edgepipe.engine.task import Kind, Needs, Output, Process, Task, Value, distinct_id
from edgepipe.manifest.variants import Variant
from edgepipe.measure.trial import TRACE
from edgepipe.models.ready import READY
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.planning.conversion import apart
from edgepipe.planning.data import calibration_samples, one_calibration_sample, one_random_sample
from edgepipe.planning.devices import RunnerTasks, plan_soc
from edgepipe.planning.evaluation import EvaluationTasks, plan_labels, plan_score
from edgepipe.planning.quantization import plan_fingerprints, plan_recipe
from edgepipe.planning.running import Placement, place
from edgepipe.planning.vendors import plan_option_files
from edgepipe.runtimes.registry import runtime_named
from edgepipe.runtimes.runtime import QUANTIZED, ModelRequest


@dataclass
class VariantTasks:
    """Ids. An impossible variant has none. `build` stops after the trial or, for a stated target, before it."""

    variant: Variant
    runner: RunnerTasks | None = None
    model: Output | None = None
    configure: str | None = None
    trial: str | None = None
    share: str | None = None
    inference: str | None = None
    compare: str | None = None
    score: str | None = None
    gate: str | None = None
    timings: list[str] = field(default_factory=list)


def plan_variant(
    builder: Builder, variant: Variant, runner: RunnerTasks, evaluation: EvaluationTasks | None
) -> VariantTasks:
    quantized = variant.precision in QUANTIZED
    after = builder.guard(("runtimes", variant.label))
    model = Output(READY) if variant.untouched else _plan_conversion(builder, variant, runner, after)
    tasks = VariantTasks(variant, runner, model)
    # An int8 model must run once, to show which of its layers really are int8.
    sample = (one_random_sample if variant.untouched else one_calibration_sample)(builder) if quantized else None
    if runner.device.probe is None:
        return tasks
    keys = ("runtime", "backend", "precision", "threads", "cores", "options")
    placement = place(builder, variant.id, model, runner, {key: getattr(variant, key) for key in keys}, after)
    trial = placement.task(
        "load", "trial:try_model", {"samples": placement.translated(builder, "inputs", sample)} if sample else {}
    )
    tasks.configure = placement.configure
    tasks.trial = builder.add(dataclasses.replace(trial, needs=dataclasses.replace(trial.needs, cores=1)), notes=True)
    if quantized:
        count = Task(
            f"count int8 in {variant.id}",
            "edgepipe.measure.trial:count_int8",
            params={"runtime": variant.runtime},
            inputs={"model": model, TRACE: Output(tasks.trial, TRACE)},
            needs=Needs(Process.SHARED),
        )
        tasks.share = builder.add(count)
    if evaluation:
        samples = placement.translated(builder, "inputs", evaluation.samples)
        tasks.inference = builder.add(placement.inference(samples, after=(tasks.share or tasks.trial,)))
        gate = _plan_checks(builder, tasks, placement.translated(builder, "outputs", tasks.inference).task, evaluation)
        tasks.timings = _plan_timings(builder, placement, samples, tasks.inference, gate)
    return tasks


def _plan_conversion(builder: Builder, variant: Variant, runner: RunnerTasks, after: tuple[str, ...]) -> Output:
    runtime = runtime_named(variant.runtime)
    recipe = plan_recipe(builder, variant) if variant.precision in QUANTIZED and not runtime.calibrates_itself else None
    source = recipe.model if recipe else Output(MODEL)
    request = ModelRequest(
        label=variant.label,
        device=variant.device,
        libraries=Value(runner.bundle, "libraries") if runner.bundle else None,
        precision=variant.precision,
        convert_args=variant.convert_args,
        canonical=source,
        recipe=recipe.recipe if recipe else None,
        calibration=lambda: Output(calibration_samples(builder)),
        soc=lambda: plan_soc(builder, runner.device),
        fingerprints=lambda: plan_fingerprints(builder, source),
        backend=runtime.backend_named(variant.backend) or variant.backend,
        options=variant.options,
        option_files=plan_option_files(builder, variant),
        quantize=variant.quantize.model_dump(),
        sdk=runner.sdk,
    )
    model, making = runtime.model_tasks(request)
    if source.task != MODEL:
        renamed = apart(making, source)
        model, making = Output(renamed[model.task].id), list(renamed.values())
    for task in making:
        builder.add(dataclasses.replace(task, after=(*task.after, *after)))
    builder.noting.append(model.task)
    return model


def _plan_checks(builder: Builder, tasks: VariantTasks, outputs: str, evaluation: EvaluationTasks) -> str:
    variant, values = tasks.variant, {"classifier": Value(evaluation.classifier)}
    if evaluation.reference:
        compare = Task(
            f"compare {variant.id}",
            "edgepipe.results.similarity:compare",
            inputs={"outputs": Output(outputs), "reference": Output(evaluation.reference)},
            values={"outputs": Value(MODEL, "outputs"), **values},
            needs=Needs(Process.SHARED, memory_mb=100, tools=("numpy",)),
        )
        tasks.compare, labels = builder.add(compare), evaluation.labels
    else:
        labels = plan_labels(builder, evaluation.classifier, outputs, variant.id)
    tasks.score = plan_score(builder, variant.id, outputs, evaluation.samples, evaluation.classifier, labels)
    known = {"likeness": tasks.compare, "metrics": tasks.score, "reference_metrics": evaluation.reference_score}
    values |= {name: Value(task) for name, task in known.items() if task}
    gate = Task(
        f"judge {variant.id}",
        "edgepipe.results.gates:check_accuracy",
        Kind.PROBE,
        {"precision": variant.precision, "gates": variant.gates.model_dump(exclude_none=True)},
        values=values,
        after=(outputs, *builder.guard(("gates",))),
    )
    tasks.gate = builder.add(gate)
    return gate.id


def _plan_timings(builder: Builder, placement: Placement, samples: Output, outputs: str, gate: str) -> list[str]:
    """Variants take turns, so that heat or a busy moment does not fall on one of them alone."""
    benchmark, inputs = builder.manifest.benchmark, {"samples": samples, "checked": Output(outputs)}
    task = placement.task("time", "timing:time_model", inputs, (gate, *builder.guard(("benchmark",))))
    task = dataclasses.replace(
        task, kind=Kind.TIMING, params=task.params | {"protocol": benchmark.model_dump(exclude={"processes"})}
    )
    return [
        builder.add(dataclasses.replace(task, id=distinct_id(task.id, f"{turn:012x}"), turn=turn))
        for turn in range(benchmark.processes)
    ]
