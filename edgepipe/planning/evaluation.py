"""What every variant is judged against: samples, the float model's answers, and labels."""

from dataclasses import dataclass, replace

from edgepipe.data.kinds import TRANSFORMS
from edgepipe.data.listing import listing_tasks
from edgepipe.engine.keys import ALL_PACKAGES
from edgepipe.engine.task import Json, Kind, Needs, Output, Process, Task, Value
from edgepipe.manifest.checks import scores_labels, sources_in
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
from edgepipe.tasks.catalog import TASKS

_REFERENCE_SECONDS = 86_400  # no manifest can raise it
_SCORING_TOOLS = ("numpy", "pycocotools")


@dataclass(frozen=True)
class EvaluationTasks:
    real: bool
    samples: str
    classifier: str  # its value is the name of the output with class scores, or None
    reference: str | None  # None for a ready file that has none
    labels: str | None
    reference_score: str | None


def plan_evaluation(builder: Builder, model: Model, has_reference: bool) -> EvaluationTasks:
    samples, classifier = evaluation_samples(builder), plan_output_names(builder, model)
    real = has_real_data(builder)
    if not has_reference:
        return EvaluationTasks(real, samples, classifier, None, None, None)
    placement = place_reference(builder, "the float reference", MODEL)
    reference = builder.add(placement.inference(Output(samples), after=(classifier,)))
    labels = plan_labels(builder, reference, samples)
    score = plan_score(builder, placement.name, reference, samples, labels)
    return EvaluationTasks(real, samples, classifier, reference, labels, score)


def place_reference(builder: Builder, name: str, model: str) -> Placement:
    host = plan_device(builder, "this machine", Device(url=LOCAL, timeout_seconds=_REFERENCE_SECONDS))
    return place(builder, name, Output(model), RunnerTasks(host, "onnxruntime", None), REFERENCE, canonical=model)


def plan_downloads(builder: Builder) -> None:
    """For `build`: what only `run` reads, so that it will need no network."""
    for keys, source in sources_in(builder.manifest):
        if keys[0] not in ("steps", "sdks") and source.scheme not in (Scheme.PATH, Scheme.STEP):
            builder.source(keys, source, listing_tasks if keys[1] == "source" and keys[0] != "model" else fetch)


def decoding(builder: Builder, task: Task, samples: str) -> Task:
    """The task, with all that `open_decoder` reads."""
    model = builder.manifest.model
    assert model
    settings: Json = {
        "task": model.task.model_dump(mode="json"),
        "label_offset": builder.manifest.evaluation.label_offset,
    }
    classes = {"classes": builder.source(("model", "classes"), model.classes)} if model.classes else {}
    return replace(
        task,
        params=task.params | settings,
        inputs=task.inputs | {"transforms": Output(samples, TRANSFORMS)} | classes,
        values=task.values | {side: Value(MODEL, side) for side in ("inputs", "outputs")},
        after=(*task.after, plan_output_names(builder, model), *builder.guard(("evaluation", "label_offset"))),
    )


def plan_score(
    builder: Builder, name: str, outputs: str, samples: str, labels: str | None, reference: str | None = None
) -> str | None:
    """With a `reference`, a task that can is also scored against that."""
    metrics, model = builder.manifest.metrics, builder.manifest.model
    inputs = {"outputs": Output(outputs)} | ({"labels": Output(labels)} if labels else {})
    if reference and model and TASKS[model.task.name].gives_places:
        inputs["reference"] = Output(reference)
    if not (labels or metrics or "reference" in inputs):
        return None
    for position, (metric, function) in enumerate(metrics.items()):
        inputs[f"function-{position}"] = builder.source(("metrics", metric), function.source)
    task = Task(
        f"score {name}",
        "edgepipe.results.metrics:score",
        params={"functions": [[metric, function.name] for metric, function in metrics.items()]},
        inputs=inputs,
        after=builder.guard(("metrics",)),
        needs=Needs(Process.FRESH, tools=(ALL_PACKAGES,)) if metrics else Needs(Process.SHARED, tools=_SCORING_TOOLS),
    )
    return builder.add(decoding(builder, task, samples))


def plan_output_names(builder: Builder, model: Model) -> str:
    manifest = builder.manifest
    named: list[tuple[Keys, str]] = [
        (("model", "task", key), name)
        for key in ("output", "boxes", "scores", "class_ids")
        if (name := getattr(model.task, key))
    ]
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


def plan_labels(builder: Builder, answers: str, samples: str, variant: str | None = None) -> str | None:
    """The answers show how the model numbers its classes. They are the reference's or, without one, a variant's."""
    model, evaluation, metrics = builder.manifest.model, builder.manifest.evaluation, builder.manifest.metrics
    if not (model and has_real_data(builder) and (model.task.name == "classification" or metrics or evaluation.labels)):
        return None
    inputs = {"files": Output(EVALUATION_FILES)}
    if evaluation.labels:
        inputs["labels"] = builder.source(("evaluation", "labels"), evaluation.labels)
    if model.classes:
        inputs["classes"] = builder.source(("model", "classes"), model.classes)
    read = Task(
        "read labels",
        "edgepipe.data.labels:find_labels",
        params={"for_metrics": bool(metrics), "task": model.task.name, "built_in": scores_labels(builder.manifest)},
        inputs=inputs,
        values={"folders": Value(EVALUATION_FILES, "folders")},
        needs=Needs(Process.SHARED, tools=("charset-normalizer",)),
    )
    align = Task(
        f"match labels to {variant or 'outputs'}",
        "edgepipe.results.metrics:align_labels",
        params={"crops": evaluation_crops(builder)},
        inputs={"labels": Output(builder.add(read, notes=True)), "reference": Output(answers)},
        needs=Needs(Process.SHARED, tools=("numpy",)),
    )
    return builder.add(decoding(builder, align, samples), notes=True)
