"""Puts the engine's parts together for one command."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from edgepipe.cluster import require_dask
from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.children import MARKER
from edgepipe.engine.context import Host
from edgepipe.engine.digests import FileDigests
from edgepipe.engine.executor import LocalExecutor
from edgepipe.engine.job import Executor
from edgepipe.engine.lease import Lease
from edgepipe.engine.observer import Observer
from edgepipe.engine.reasons import Journal
from edgepipe.engine.resources import Resources
from edgepipe.engine.result import Outcome
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.shared import SharedCache
from edgepipe.engine.store import Store
from edgepipe.engine.task import Task
from edgepipe.engine.tree import digest_of
from edgepipe.engine.vault import Vault
from edgepipe.errors import DamagedCacheError, InputError

Sequel = Callable[[dict[str, Outcome]], Iterable[Task]]
"""More tasks, from the outcomes of the first."""


@dataclass(frozen=True)
class Session:
    host: Host
    journal: Journal

    def plan(self, tasks: Iterable[Task], then: Sequel = lambda outcomes: ()) -> Scheduler:
        scheduler = Scheduler(self.host, self.journal, Observer(), executor=None)
        scheduler.run(tasks)
        scheduler.run(then(scheduler.outcomes))
        return scheduler

    def run(
        self,
        tasks: Iterable[Task],
        observer: Observer,
        capacity: Capacity,
        then: Sequel = lambda outcomes: (),
        steer: Callable[[Scheduler], None] = lambda scheduler: None,  # runs as many more rounds as it needs
    ) -> Scheduler:
        if MARKER in os.environ:
            raise InputError("a step cannot start edgepipe, since each would wait for the other; use step:// instead")
        with contextlib.ExitStack() as stack:
            executor: Executor = stack.enter_context(contextlib.closing(LocalExecutor(self.host, capacity, observer)))
            if self.host.vault.lab:
                from edgepipe.cluster.executor import ClusterExecutor

                remote = ClusterExecutor(self.host, self.host.vault.lab, executor, observer)
                executor = stack.enter_context(contextlib.closing(remote))
            scheduler = Scheduler(self.host, self.journal, observer, executor)
            scheduler.run(tasks)
            scheduler.run(then(scheduler.outcomes))
            steer(scheduler)
        for outcome in scheduler.outcomes.values():
            if isinstance(outcome.error, DamagedCacheError):
                raise outcome.error
        return scheduler


@contextlib.contextmanager
def open_session(cache: Cache, vault: Vault, scope: str, cluster: str | None = None) -> Iterator[Session]:
    """`scope` names the graph, so that it finds what it remembered last time. Results stay readable until the end."""
    memo = cache.memos / digest_of(scope)[:32]
    with contextlib.closing(Lease(cache)) as lease:
        digests = FileDigests(memo.with_suffix(".files"))
        journal = Journal(memo.with_suffix(".keys"), memo.with_suffix(".details"))
        store = Store(cache, lease, digests)
        if shared := SharedCache.configured(store):
            store.fetch_late = shared.fetch_blobs
        host, interrupted = Host(vault, store, Resources(), shared), False
        try:
            if cluster:
                require_dask()
                from edgepipe.cluster.lab import Lab

                vault.lab = Lab(cluster, host)
            yield Session(host, journal)
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            host.resources.close()
            if vault.lab:
                vault.lab.close()
            if shared:
                shared.close(finish=not interrupted)
            with contextlib.suppress(OSError):  # memos only save time, and must not hide why a run ended
                digests.save(lease.folder)
                journal.save(lease.folder)
