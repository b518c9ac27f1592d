"""Looks into a model that no manifest names yet."""

from pathlib import Path

from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.observer import Observer
from edgepipe.engine.session import open_session
from edgepipe.engine.task import OUT, Json
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.models.tasks import DESCRIPTION, MODEL_FILE, ONNX_FILE, ModelSource, describe_tasks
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
    tasks += [
        *fetching,
        *describe_tasks(ModelSource(source, files, stated_format, weights_file, shapes or {}), vault, layers),
    ]
    with open_session(Cache(), vault, "inspect") as session:
        outcomes = session.run(tasks, Observer(), Capacity()).outcomes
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


def _source(text: str) -> Source:
    shown = without_credentials(text)
    try:
        source = parse_source(text, Path.cwd(), shown)
    except ValueError as error:
        raise InputError(f"{shown}: {error}") from None
    if source.scheme is Scheme.STEP:
        raise InputError(f"{shown}: run `edgepipe build`, then name the step's output under results/NAME/steps/")
    return source
