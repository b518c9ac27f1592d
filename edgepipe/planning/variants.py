"""One variant: its model, a trial, the accuracy check, and timings."""

import dataclasses
from dataclasses import dataclass, field

from edgepipe.engine.task import Kind, Needs, Output, Process, Task, Value, distinct_id
from edgepipe.manifest.variants import Variant
from edgepipe.measure.trial import TRACE
from edgepipe.models.ready import READY
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.planning.conversion import plan_conversion, plan_float_source
from edgepipe.planning.data import one_calibration_sample, one_random_sample
from edgepipe.planning.devices import RunnerTasks
from edgepipe.planning.evaluation import EvaluationTasks, plan_labels, plan_score
from edgepipe.planning.quantization import FloatSource
from edgepipe.planning.running import Placement, place_variant
from edgepipe.runtimes.runtime import QUANTIZED
from edgepipe.tasks.catalog import TASKS


@dataclass
class VariantTasks:
    """Ids. An impossible variant has none. `build` stops after the trial or, for a stated target, before it."""

    variant: Variant
    runner: RunnerTasks | None = None
    model: Output | None = None
    source: FloatSource | None = None
    configure: str | None = None
    trial: str | None = None
    share: str | None = None
    inference: str | None = None
    compare: str | None = None
    score: str | None = None
    gate: str | None = None
    placement: Placement | None = None
    timings: list[str] = field(default_factory=list)


def plan_variant(
    builder: Builder, variant: Variant, runner: RunnerTasks, evaluation: EvaluationTasks | None
) -> VariantTasks:
    quantized = variant.precision in QUANTIZED
    tasks, model = VariantTasks(variant, runner), Output(READY)
    if not variant.untouched:
        tasks.source = plan_float_source(builder, variant)
        model = plan_conversion(builder, variant, runner, tasks.source)
    tasks.model = model
    # An int8 model must run once, to show which of its layers really are int8.
    sample = (one_random_sample if variant.untouched else one_calibration_sample)(builder) if quantized else None
    if runner.device.probe is None:
        return tasks
    placement = tasks.placement = place_variant(builder, variant, model, runner)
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
        gate = _plan_checks(builder, tasks, plan_answers(builder, tasks, evaluation.samples).task, evaluation)
        assert tasks.inference
        samples = placement.translated(builder, "inputs", evaluation.samples)
        tasks.timings = _plan_timings(builder, placement, samples, tasks.inference, gate)
    return tasks


def plan_answers(builder: Builder, tasks: VariantTasks, samples: str) -> Output:
    """The variant's outputs for these samples, as the canonical model would give them."""
    placement = tasks.placement
    assert placement and tasks.trial
    inference = placement.inference(
        placement.translated(builder, "inputs", samples), after=(tasks.share or tasks.trial,)
    )
    tasks.inference = builder.add(inference)
    return placement.translated(builder, "outputs", tasks.inference)


def _plan_checks(builder: Builder, tasks: VariantTasks, outputs: str, evaluation: EvaluationTasks) -> str:
    variant, values = tasks.variant, {"classifier": Value(evaluation.classifier)}
    model = builder.manifest.model
    assert model
    if evaluation.reference:
        compare = Task(
            f"compare {variant.id}",
            "edgepipe.results.similarity:compare",
            params={"gives_places": TASKS[model.task.name].gives_places},
            inputs={"outputs": Output(outputs), "reference": Output(evaluation.reference)},
            values={"outputs": Value(MODEL, "outputs"), **values},
            needs=Needs(Process.SHARED, memory_mb=100, tools=("numpy",)),
        )
        tasks.compare, labels = builder.add(compare), evaluation.labels
    else:
        labels = plan_labels(builder, outputs, evaluation.samples, variant.id)
    tasks.score = plan_score(builder, variant.id, outputs, evaluation.samples, labels, evaluation.reference)
    known = {"likeness": tasks.compare, "metrics": tasks.score, "reference_metrics": evaluation.reference_score}
    values |= {name: Value(task) for name, task in known.items() if task}
    gate = Task(
        f"judge {variant.id}",
        "edgepipe.results.gates:check_accuracy",
        Kind.PROBE,
        {"precision": variant.precision, "task": model.task.name, "gates": variant.gates.model_dump(exclude_none=True)},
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
