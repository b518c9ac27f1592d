"""The canonical model, and a source that runtimes load as it is."""

import dataclasses
import posixpath

from edgepipe.engine.result import Outcome
from edgepipe.manifest.ready import Ready, file_name, ready_format
from edgepipe.manifest.schema import Model
from edgepipe.models.formats import MNN, NCNN
from edgepipe.models.ready import READY, ready_tasks, stand_in_task
from edgepipe.models.tasks import ONNX_FILE, ModelSource, describe_tasks, import_task
from edgepipe.planning.builder import Builder
from edgepipe.planning.plugins import plan_host_plugins
from edgepipe.planning.vendors import plan_sdk, require_sdks
from edgepipe.runtimes.registry import adopter_of, readers_of
from edgepipe.sources.source import Scheme, Source
from edgepipe.sources.tasks import step_id

_SETTINGS = (("model", "format"), ("model", "inputs"), ("model", "outputs"))


def plan_ready(builder: Builder, model: Model, kind: str) -> None:
    source = _source(builder, model, "source", kind, has_weights=kind in (MNN, NCNN))
    readers = readers_of(kind)
    labels = [(each.label, each.runtime) for each in builder.loaded.variants if each.runtime in readers]
    label, runtime = labels[0] if labels else (next(iter(readers)),) * 2
    require_sdks(builder, [(label, runtime)])
    sdk = plan_sdk(builder, label, runtime)
    builder.add(*ready_tasks(source, adopter_of(kind), builder.vault, builder.guard(*_SETTINGS), sdk))


def read_ready(builder: Builder, model: Model, outcome: Outcome) -> Ready:
    """Where the file could not be read, all that needs it fails with the reason, and the guesses here do not count."""
    kind, own = str(ready_format(builder.manifest)), outcome.result.value or {}
    precision = own.get("precision")
    shapes = {each["name"]: each["shape"] for each in own.get("inputs", [])}
    resized = any(each.shape not in (None, shapes.get(name)) for name, each in model.inputs.items())
    cut = model.outputs and set(model.outputs) != {each["name"] for each in own.get("outputs", [])}
    return Ready(
        name=file_name(builder.manifest),
        format=kind,
        precision=precision,
        operators=frozenset(own.get("operators", ())),
        imported=own.get("is_float", False) and not model.reference,
        changed=bool(cut) or (resized and own.get("is_float", False)),
    )


def plan_model(builder: Builder, model: Model, ready: Ready | None) -> bool:
    """Returns whether there is a float model to compare with."""
    if model.reference:
        has_weights = not ready or ready.format not in (MNN, NCNN)
        source = _source(builder, model, "reference", None, has_weights)
    else:
        source = _source(builder, model, "source", model.format, has_weights=True)
        if ready and not ready.imported:
            builder.add(stand_in_task(source))
            return False
    if not ready:  # a ready file keeps all its inputs, so its float model must too
        flags = {name: each.value == [1] for name, each in model.inputs.items() if each.value in ([0], [1])}
        source = dataclasses.replace(source, flags=flags)
    # A reference is not imported for a file that cannot be read.
    after = (*builder.guard(*_SETTINGS), *([READY] if ready else []))
    builder.add(*describe_tasks(source, builder.vault, after=after))
    builder.add(import_task(source, builder.vault, plan_host_plugins(builder)))
    builder.noting.append(ONNX_FILE)
    return True


def _source(builder: Builder, model: Model, key: str, kind: str | None, has_weights: bool) -> ModelSource:
    source: Source = getattr(model, key)
    return ModelSource(
        source,
        files=builder.source(("model", key), source),
        format=kind,
        weights=builder.source(("model", "weights"), model.weights) if model.weights and has_weights else None,
        shapes={name: each.shape for name, each in model.inputs.items()},
        outputs=model.outputs,
        step_outputs=_outputs_beside(builder, source),
    )


def _outputs_beside(builder: Builder, source: Source) -> dict[str, list[str]]:
    """A step's outputs, by their paths from the one that is the model. Its external weights may be among them."""
    if source.scheme is not Scheme.STEP or source.member:
        return {}
    step, output = source.location.split("/")
    paths = builder.manifest.steps[step].outputs
    folder = posixpath.dirname(paths[output].rstrip("/")) or "."
    return {posixpath.relpath(path, folder): [step_id(step), name] for name, path in paths.items()}
