"""Looks into a model that no manifest names yet."""

from pathlib import Path

from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.observer import Observer
from edgepipe.engine.result import Outcome
from edgepipe.engine.session import open_session
from edgepipe.engine.task import OUT, Json, Task
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.models.formats import READY_FORMATS, format_of
from edgepipe.models.ready import READY, READY_FILE, ready_tasks
from edgepipe.models.tasks import DESCRIPTION, MODEL_FILE, ONNX_FILE, ModelSource, describe_tasks
from edgepipe.runtimes.registry import adopter_of, readers_of
from edgepipe.sources.source import Scheme, Source, parse_source, without_credentials
from edgepipe.sources.tasks import fetch


def inspect_model(
    model: str,
    weights: str | None = None,
    shapes: dict[str, list[int] | None] | None = None,
    stated_format: str | None = None,
    layers: bool = False,
) -> Json:
    source, vault = _source(model), Vault()
    files, tasks = fetch(source, vault)
    weights_file, fetching = fetch(_source(weights), vault) if weights else (None, [])
    described = ModelSource(source, files, stated_format, weights_file, shapes or {})
    kind = stated_format or format_of(source.file_name)
    first = ready_tasks(described, adopter_of(kind), vault) if kind in READY_FORMATS else []

    def as_onnx(outcomes: dict[str, Outcome]) -> list[Task]:
        is_only_ready = first and not (outcomes[READY].result.value or {}).get("is_float")
        return [] if is_only_ready else describe_tasks(described, vault, layers)

    with open_session(Cache(), vault, "inspect") as session:
        outcomes = session.run([*tasks, *fetching, *first], Observer(), Capacity(), as_onnx).outcomes
    if DESCRIPTION not in outcomes:
        return _as_it_is(outcomes, kind)
    if error_found := outcomes[DESCRIPTION].error:
        raise error_found
    found = outcomes[MODEL_FILE].result
    file = found.outputs[OUT]
    own = outcomes[ONNX_FILE].result.value
    facts = {
        "preprocess": own.get("preprocess"),
        "file": own.get("name", file.root),
        "bytes": file.size,
        "sha256": file.content_digest,
        "format": found.value["format"],
    }
    return outcomes[DESCRIPTION].result.value | facts


def _as_it_is(outcomes: dict[str, Outcome], kind: str) -> Json:
    if error := outcomes[READY].error:
        raise error
    file, size = outcomes[READY_FILE].result.outputs[OUT], outcomes[READY].result.outputs[OUT].size
    facts = {"file": file.root, "bytes": size, "sha256": file.content_digest, "format": kind, "preprocess": None}
    return outcomes[READY].result.value | facts | {"runtimes": list(readers_of(kind))}


def _source(text: str) -> Source:
    shown = without_credentials(text)
    try:
        source = parse_source(text, Path.cwd(), shown)
    except ValueError as error:
        raise InputError(f"{shown}: {error}") from None
    if source.scheme is Scheme.STEP:
        raise InputError(f"{shown}: run `edgepipe build`, then name the step's output under results/NAME/steps/")
    return source
