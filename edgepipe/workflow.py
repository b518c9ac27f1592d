"""What the commands do: load a manifest, plan it, run the graph, and record the results."""

import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.observer import Observer
from edgepipe.engine.session import open_session
from edgepipe.engine.vault import Vault
from edgepipe.errors import DamagedCacheError, InputError
from edgepipe.manifest.load import load_manifest
from edgepipe.planning.plan import Planner
from edgepipe.results.document import Document
from edgepipe.results.record import Recorder

if TYPE_CHECKING:
    from edgepipe.planning.forecast import Forecast


def run_manifest(
    path: Path,
    measures: bool,
    out: Path = Path("results"),
    settings: Sequence[str] = (),
    only: Sequence[str] = (),
    jobs: int | None = None,
    observer: Observer | None = None,
) -> Document:
    started, vault = datetime.now(UTC), Vault()
    loaded = load_manifest(path, settings)
    planner = Planner(loaded, vault, measures, only)
    folder = _results_folder(out / loaded.name)
    cache = Cache()

    def attempt(planner: Planner) -> Document:
        with open_session(cache, vault, str(path.resolve())) as session:
            outcomes = session.run(planner.first, observer or Observer(), Capacity(jobs), planner.rest).outcomes
            return Recorder(loaded, planner.plan, outcomes, folder).record(session.host.store, started)

    try:
        return attempt(planner)
    except DamagedCacheError:
        from edgepipe.engine.upkeep import verify

        verify(cache)  # where one file is damaged, there may be more
        return attempt(Planner(loaded, vault, measures, only))


def plan_manifest(path: Path, measures: bool, settings: Sequence[str] = (), only: Sequence[str] = ()) -> "Forecast":
    from edgepipe.planning.forecast import forecast

    loaded, vault = load_manifest(path, settings), Vault()
    planner = Planner(loaded, vault, measures, only)
    with open_session(Cache(), vault, str(path.resolve())) as session:
        scheduler = session.plan(planner.first, planner.rest)
        return forecast(loaded.name, [each.variant.id for each in planner.plan.variants], scheduler)


def _results_folder(folder: Path) -> Path:
    """Made first, so that no work is done for results that cannot be kept."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"cannot write results to {folder}: {error.strerror}. Choose another folder with --out."
        ) from None
    return folder
