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
from edgepipe.manifest.load import Loaded, load_manifest
from edgepipe.request import Request

T = TypeVar("T")


@dataclass(frozen=True)
class Work:
    request: Request
    loaded: Loaded
    session: Session
    started: datetime

    @property
    def vault(self) -> Vault:
        return self.session.host.vault

    @property
    def observer(self) -> Observer:
        return self.request.observer or Observer()

    def capacity(self) -> Capacity:
        return Capacity(self.request.jobs)

    def results_folder(self) -> Path:
        """Ask for it first, so that no work is done for results that cannot be kept."""
        return writable_folder(self.request.out / self.loaded.name)


def carry_out(request: Request, job: Callable[[Work], T], graph: str = "") -> T:
    """The cache's files stay readable until `job` returns. `graph` names one that differs from that of `run`."""
    started, loaded = datetime.now(UTC), load_manifest(request.path, request.settings)
    return in_session(request, lambda session: job(Work(request, loaded, session, started)), graph)


def in_session(request: Request, job: Callable[[Session], T], graph: str = "") -> T:
    def attempt() -> T:
        with open_session(Cache(), Vault(), f"{graph}{request.path.resolve()}", request.cluster) as session:
            return job(session)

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
