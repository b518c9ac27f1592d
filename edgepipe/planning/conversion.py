"""The tasks that make a variant's model of a float one."""

import dataclasses

from edgepipe.engine.task import Output, Task, Value, distinct_id, title_of
from edgepipe.engine.tree import digest_of
from edgepipe.manifest.variants import Variant
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.planning.data import calibration_samples
from edgepipe.planning.devices import RunnerTasks, plan_soc
from edgepipe.planning.plugins import with_plugins, without_plugins
from edgepipe.planning.quantization import FloatSource, plan_fingerprints, plan_recipe
from edgepipe.planning.vendors import plan_option_files
from edgepipe.runtimes.registry import runtime_named
from edgepipe.runtimes.runtime import QUANTIZED, ModelRequest


def plan_float_source(builder: Builder, variant: Variant) -> FloatSource:
    by_vendor = variant.quantize.method == "vendor" or runtime_named(variant.runtime).calibrates_itself
    return (
        FloatSource(Output(MODEL), Output(MODEL), None)
        if by_vendor or variant.precision not in QUANTIZED
        else plan_recipe(builder, variant)
    )


def plan_conversion(
    builder: Builder, variant: Variant, runner: RunnerTasks, source: FloatSource, tapped: Output | None = None
) -> Output:
    """`tapped` is the source's model with more outputs."""
    runtime, canonical = runtime_named(variant.runtime), tapped or source.model
    request = ModelRequest(
        label=variant.label,
        device=variant.device,
        libraries=Value(runner.bundle, "libraries") if runner.bundle else None,
        precision=variant.precision,
        convert_args=variant.convert_args,
        canonical=without_plugins(builder, canonical),
        recipe=source.recipe,
        calibration=lambda: Output(calibration_samples(builder)),
        soc=lambda: plan_soc(builder, runner.device),
        fingerprints=lambda: plan_fingerprints(builder, source.model),
        backend=runtime.backend_named(variant.backend) or variant.backend,
        options=variant.options,
        option_files=plan_option_files(builder, variant),
        quantize=variant.quantize.model_dump(),
        sdk=runner.sdk,
    )
    model, making = runtime.model_tasks(request)
    ids = {} if canonical.task == MODEL else _ids_apart(making, request.canonical.task)
    after = builder.guard(("runtimes", variant.label))

    def now(task: str) -> str:
        return ids.get(task, task)

    for task in making:
        inputs = {name: Output(now(each.task), each.name) for name, each in task.inputs.items()}
        params = {name: now(each) if isinstance(each, str) else each for name, each in task.params.items()}
        values = {name: Value(now(each.task), each.field) for name, each in task.values.items()}
        builder.add(
            dataclasses.replace(
                task,
                id=now(task.id),
                params=params,
                inputs=inputs,
                values=values,
                after=(*map(now, task.after), *after),
            )
        )
    builder.noting.append(now(model.task))
    return with_plugins(builder, variant, runner.device, Output(now(model.task), model.name))


def _ids_apart(tasks: list[Task], source: str) -> dict[str, str]:
    """Runtimes name their tasks by label, and one label may convert several float models."""
    ids = {source: source}
    for task in tasks:
        # A probe may name, in a param, the task that its own tasks will read.
        named = [each for each in task.params.values() if isinstance(each, str)]
        if not ids.keys().isdisjoint([*task.dependencies(), *named]):
            ids[task.id] = distinct_id(title_of(task.id), digest_of([task.id, source]))
    return ids
