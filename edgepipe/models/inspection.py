"""Looks into a model that no manifest names yet."""

from pathlib import Path

from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.observer import Observer
from edgepipe.engine.session import open_session
from edgepipe.engine.task import OUT, Json
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.models.tasks import DESCRIPTION, MODEL_FILE, describe_tasks
from edgepipe.sources.source import Scheme, parse_source, without_credentials
from edgepipe.sources.tasks import fetch


def inspect_model(model: str, observer: Observer, layers: bool = False, stated_format: str | None = None) -> Json:
    shown, vault = without_credentials(model), Vault()
    try:
        source = parse_source(model, Path.cwd(), shown)
    except ValueError as error:
        raise InputError(f"{shown}: {error}") from None
    if source.scheme is Scheme.STEP:
        raise InputError(f"{shown}: run `edgepipe build`, then name the step's output under results/NAME/steps/")
    files, tasks = fetch(source, vault)
    with open_session(Cache(), vault, "inspect") as session:
        outcomes = session.run([*tasks, *describe_tasks(files, stated_format, layers)], observer, Capacity()).outcomes
    if error_found := outcomes[DESCRIPTION].error:
        raise error_found
    file = outcomes[MODEL_FILE].result.outputs[OUT]
    return {"file": file.root, "bytes": file.size, "sha256": file.content_digest, **outcomes[DESCRIPTION].result.value}
