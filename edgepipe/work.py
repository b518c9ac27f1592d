"""A request's manifest, with the engine open for it."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.observer import Observer
from edgepipe.engine.session import Session, open_session
from edgepipe.engine.vault import Vault
from edgepipe.errors import DamagedCacheError, InputError
from edgepipe.lock.entries import pins_of
from edgepipe.lock.file import lock_path
from edgepipe.lock.keeper import Keeper
from edgepipe.manifest.load import Loaded, load_manifest
from edgepipe.request import Request

T = TypeVar("T")


@dataclass(frozen=True)
class Engine:
    request: Request
    session: Session
    observer: Keeper

    @property
    def vault(self) -> Vault:
        return self.session.host.vault

    def capacity(self) -> Capacity:
        return Capacity(self.request.jobs)


@dataclass(frozen=True)
class Work(Engine):
    loaded: Loaded
    started: datetime

    def results_folder(self) -> Path:
        """Ask for it first, so that no work is done for results that cannot be kept."""
        return writable_folder(self.request.out / self.loaded.name)


def carry_out(request: Request, job: Callable[[Work], T], graph: str = "") -> T:
    """The cache's files stay readable until `job` returns. `graph` names one that differs from that of `run`."""
    started, loaded = datetime.now(UTC), load_manifest(request.path, request.settings)
    return in_session(request, lambda engine: job(Work(**vars(engine), loaded=loaded, started=started)), graph)


def in_session(request: Request, job: Callable[[Engine], T], graph: str = "") -> T:
    def attempt() -> T:
        keeper = Keeper(lock_path(request.path), request.locked, request.observer or Observer())
        with open_session(Cache(), Vault(), f"{graph}{request.path.resolve()}", request.cluster) as session:
            pins_of(session.host).update(keeper.stored)
            return job(Engine(request, session, keeper))

    try:
        return attempt()
    except DamagedCacheError:
        from edgepipe.engine.upkeep import verify

        verify(Cache())  # where one file is damaged, there may be more
        return attempt()


def writable_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"cannot write results to {folder}: {error.strerror}. Choose another folder with --out."
        ) from None
    return folder
