"""What every variant is judged against: samples, the float model's answers, and labels."""

from dataclasses import dataclass

from edgepipe.data.kinds import TRANSFORMS
from edgepipe.data.listing import listing_tasks
from edgepipe.engine.keys import ALL_PACKAGES
from edgepipe.engine.task import Kind, Needs, Output, Process, Task, Value
from edgepipe.manifest.checks import sources_in
from edgepipe.manifest.devices import LOCAL, Device
from edgepipe.manifest.nodes import Keys, problem_at
from edgepipe.manifest.schema import Model
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.planning.data import EVALUATION_FILES, evaluation_crops, evaluation_samples, has_real_data
from edgepipe.planning.devices import RunnerTasks, plan_device
from edgepipe.planning.running import Placement, place
from edgepipe.runtimes.registry import REFERENCE
from edgepipe.sources.source import Scheme
from edgepipe.sources.tasks import fetch

_REFERENCE_SECONDS = 86_400  # no manifest can raise it


@dataclass(frozen=True)
class EvaluationTasks:
    real: bool
    samples: str
    classifier: str  # its value is the name of the output with class scores, or None
    reference: str | None  # None for a ready file that has none
    labels: str | None
    reference_score: str | None


def plan_evaluation(builder: Builder, model: Model, has_reference: bool) -> EvaluationTasks:
    samples, classifier = evaluation_samples(builder), _plan_output_names(builder, model)
    real = has_real_data(builder)
    if not has_reference:
        return EvaluationTasks(real, samples, classifier, None, None, None)
    placement = place_reference(builder, "the float reference", MODEL)
    reference = builder.add(placement.inference(Output(samples), after=(classifier,)))
    labels = plan_labels(builder, classifier, reference)
    score = plan_score(builder, placement.name, reference, samples, classifier, labels)
    return EvaluationTasks(real, samples, classifier, reference, labels, score)


def place_reference(builder: Builder, name: str, model: str) -> Placement:
    host = plan_device(builder, "this machine", Device(url=LOCAL, timeout_seconds=_REFERENCE_SECONDS))
    return place(builder, name, Output(model), RunnerTasks(host, "onnxruntime", None), REFERENCE, canonical=model)


def plan_downloads(builder: Builder) -> None:
    """For `build`: what only `run` reads, so that it will need no network."""
    for keys, source in sources_in(builder.manifest):
        if keys[0] not in ("steps", "sdks") and source.scheme not in (Scheme.PATH, Scheme.STEP):
            builder.source(keys, source, listing_tasks if keys[1] == "source" and keys[0] != "model" else fetch)


def plan_score(
    builder: Builder, name: str, outputs: str, samples: str, classifier: str, labels: str | None
) -> str | None:
    metrics = builder.manifest.metrics
    if not (labels or metrics):
        return None
    inputs = {"outputs": Output(outputs), "transforms": Output(samples, TRANSFORMS)}
    inputs |= {"labels": Output(labels)} if labels else {}
    for position, (metric, function) in enumerate(metrics.items()):
        inputs[f"function-{position}"] = builder.source(("metrics", metric), function.source)
    task = Task(
        f"score {name}",
        "edgepipe.results.metrics:score",
        params={"functions": [[metric, function.name] for metric, function in metrics.items()]},
        inputs=inputs,
        values={"classifier": Value(classifier)},
        after=builder.guard(("metrics",)),
        needs=Needs(Process.FRESH, tools=(ALL_PACKAGES,)) if metrics else Needs(Process.SHARED, tools=("numpy",)),
    )
    return builder.add(task)


def _plan_output_names(builder: Builder, model: Model) -> str:
    manifest = builder.manifest
    named: list[tuple[Keys, str]] = [(("model", "task", "output"), model.task.output)] if model.task.output else []
    named += [(("gates", "outputs", name), name) for name in manifest.gates.outputs]
    for label, entry in manifest.runtimes.items():
        named += [
            (("runtimes", label, "gates", "outputs", name), name)
            for name in (entry.gates.outputs if entry.gates else ())
        ]
    places = [str(problem_at(builder.loaded.nodes, keys, "")).removesuffix(": ") for keys, _ in named]
    task = Task(
        "check output names",
        "edgepipe.results.gates:check_outputs",
        Kind.PROBE,
        {
            "named": [[builder.vault.conceal(where), name] for where, (_, name) in zip(places, named, strict=True)],
            "classifies": model.task.name == "classification",
            "output": model.task.output,
        },
        values={"outputs": Value(MODEL, "outputs")},
        after=builder.guard(("model", "task")),
    )
    return builder.add(task)


def plan_labels(builder: Builder, classifier: str, answers: str, variant: str | None = None) -> str | None:
    """The answers show how the model numbers its classes. They are the reference's or, without one, a variant's."""
    model = builder.manifest.model
    if not (model and has_real_data(builder) and (model.task.name == "classification" or builder.manifest.metrics)):
        return None
    evaluation, inputs = builder.manifest.evaluation, {"files": Output(EVALUATION_FILES)}
    if evaluation.labels:
        inputs["labels"] = builder.source(("evaluation", "labels"), evaluation.labels)
    if model.classes:
        inputs["classes"] = builder.source(("model", "classes"), model.classes)
    read = Task(
        "read labels",
        "edgepipe.data.labels:find_labels",
        params={"for_metrics": bool(builder.manifest.metrics), "classifies": model.task.name == "classification"},
        inputs=inputs,
        values={"folders": Value(EVALUATION_FILES, "folders")},
        needs=Needs(Process.SHARED, tools=("charset-normalizer",)),
    )
    align = Task(
        f"match labels to {variant or 'outputs'}",
        "edgepipe.results.metrics:align_labels",
        params={"crops": evaluation_crops(builder), "offset": evaluation.label_offset},
        inputs={"labels": Output(builder.add(read, notes=True)), "reference": Output(answers)},
        values={"classifier": Value(classifier)},
        after=builder.guard(("evaluation", "label_offset")),
        needs=Needs(Process.SHARED, tools=("numpy",)),
    )
    return builder.add(align, notes=True)
