"""The canonical model."""

import posixpath

from edgepipe.manifest.schema import Model
from edgepipe.models.tasks import ONNX_FILE, ModelSource, describe_tasks, import_task
from edgepipe.planning.builder import Builder
from edgepipe.sources.source import Scheme
from edgepipe.sources.tasks import step_id


def plan_model(builder: Builder, model: Model) -> None:
    source = ModelSource(
        model.source,
        files=builder.source(("model", "source"), model.source),
        format=model.format,
        weights=builder.source(("model", "weights"), model.weights) if model.weights else None,
        shapes={name: each.shape for name, each in model.inputs.items()},
        outputs=model.outputs,
        step_outputs=_outputs_beside(builder, model),
    )
    after = builder.guard(("model", "format"), ("model", "inputs"), ("model", "outputs"))
    builder.add(*describe_tasks(source, builder.vault, after=after), import_task(source, builder.vault))
    builder.noting.append(ONNX_FILE)


def _outputs_beside(builder: Builder, model: Model) -> dict[str, list[str]]:
    """A step's outputs, by their paths from the one that is the model. Its external weights may be among them."""
    if model.source.scheme is not Scheme.STEP or model.source.member:
        return {}
    step, output = model.source.location.split("/")
    paths = builder.manifest.steps[step].outputs
    folder = posixpath.dirname(paths[output].rstrip("/")) or "."
    return {posixpath.relpath(path, folder): [step_id(step), name] for name, path in paths.items()}
