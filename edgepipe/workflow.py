"""What the commands do: load a manifest, plan it, run the graph, and record the results."""

import tempfile
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.observer import Observer
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.session import open_session
from edgepipe.engine.vault import Vault
from edgepipe.errors import DamagedCacheError, InputError
from edgepipe.manifest.load import load_manifest
from edgepipe.planning.plan import Plan, Planner
from edgepipe.results.document import Document
from edgepipe.results.record import Recorder

if TYPE_CHECKING:
    from edgepipe.planning.forecast import Forecast
    from edgepipe.profiling.document import Profile
    from edgepipe.tuning.document import Tuning

T = TypeVar("T")


def run_manifest(
    path: Path,
    measures: bool,
    out: Path = Path("results"),
    settings: Sequence[str] = (),
    only: Sequence[str] = (),
    jobs: int | None = None,
    observer: Observer | None = None,
) -> Document:
    return _run(path, measures, out, settings, only, jobs, observer)[1]


def profile_manifest(
    path: Path,
    out: Path = Path("results"),
    settings: Sequence[str] = (),
    only: Sequence[str] = (),
    jobs: int | None = None,
    observer: Observer | None = None,
) -> "Profile":
    from edgepipe.profiling.passes import run_passes
    from edgepipe.profiling.record import record_profile

    recorder, run = _run(path, True, out, settings, only, jobs, observer, afterwards=run_passes)
    return record_profile(recorder.plan, recorder.outcomes, run, recorder.folder)


def tune_manifest(
    path: Path,
    out: Path = Path("results"),
    settings: Sequence[str] = (),
    only: Sequence[str] = (),
    keep: Sequence[str] = (),
    jobs: int | None = None,
    observer: Observer | None = None,
) -> "Tuning":
    from edgepipe.tuning.record import record_tuning
    from edgepipe.tuning.space import kept_axes
    from edgepipe.tuning.tuner import Tuner

    started, vault = datetime.now(UTC), Vault()
    loaded = load_manifest(path, settings)
    kept = kept_axes(loaded.manifest.runtimes, keep, settings)

    def attempt() -> "Tuning":
        tuner = Tuner(loaded, vault, only, kept, observer or Observer())
        folder = _results_folder(out / loaded.name)
        with open_session(Cache(), vault, str(path.resolve())) as session:
            session.run(tuner.first, tuner, Capacity(jobs), steer=tuner.steer)
            return record_tuning(tuner, session.host.store, folder, started)

    return _despite_damage(attempt)


def plan_manifest(path: Path, measures: bool, settings: Sequence[str] = (), only: Sequence[str] = ()) -> "Forecast":
    from edgepipe.planning.forecast import forecast

    loaded, vault = load_manifest(path, settings), Vault()
    planner = Planner(loaded, vault, measures, only)
    with open_session(Cache(), vault, str(path.resolve())) as session:
        scheduler = session.plan(planner.first, planner.rest)
        return forecast(loaded.name, [each.variant.id for each in planner.plan.variants], scheduler)


def _run(
    path: Path,
    measures: bool,
    out: Path,
    settings: Sequence[str],
    only: Sequence[str],
    jobs: int | None,
    observer: Observer | None,
    afterwards: Callable[[Plan, Scheduler], None] = lambda plan, scheduler: None,
) -> tuple[Recorder, Document]:
    started, vault = datetime.now(UTC), Vault()
    loaded = load_manifest(path, settings)

    def attempt() -> tuple[Recorder, Document]:
        planner = Planner(loaded, vault, measures, only)
        folder = _results_folder(out / loaded.name)
        with open_session(Cache(), vault, str(path.resolve())) as session:
            scheduler = session.run(
                planner.first,
                observer or Observer(),
                Capacity(jobs),
                planner.rest,
                lambda scheduler: afterwards(planner.plan, scheduler),
            )
            recorder = Recorder(loaded, planner.plan, scheduler.outcomes, folder)
            return recorder, recorder.record(session.host.store, started)

    return _despite_damage(attempt)


def _despite_damage(attempt: Callable[[], T]) -> T:
    try:
        return attempt()
    except DamagedCacheError:
        from edgepipe.engine.upkeep import verify

        verify(Cache())  # where one file is damaged, there may be more
        return attempt()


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
