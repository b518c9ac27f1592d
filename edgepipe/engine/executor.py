"""Runs jobs on this machine."""

import contextlib
import functools
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from edgepipe.engine.capacity import Capacity
from edgepipe.engine.children import CancelledError, GuardedChildren
from edgepipe.engine.context import Context, Host, HostContext, Probe, call, explain, read_log
from edgepipe.engine.files import remove_tree
from edgepipe.engine.job import Job
from edgepipe.engine.locks import hold, hold_everywhere, hold_machine
from edgepipe.engine.observer import Observer
from edgepipe.engine.pool import WorkerPool
from edgepipe.engine.result import Made, Outcome, Result, State
from edgepipe.engine.task import Kind, Process


class LocalExecutor:
    def __init__(self, host: Host, capacity: Capacity, observer: Observer) -> None:
        self._host, self._capacity, self._observer = host, capacity, observer
        self._scratch = host.store.lease.folder
        self._children = GuardedChildren(self._scratch)
        self._pool = WorkerPool(self._children, self._scratch)
        self._numbers = itertools.count()
        self._callbacks: dict[str, Callable[[Job, Outcome], None]] = {}
        self._threads: dict[str, threading.Thread] = {}

    def submit(self, job: Job, finished: Callable[[Job, Outcome], None]) -> None:
        self._callbacks[job.task.id] = finished
        self._capacity.add(job)

    def release(self, job: Job) -> None:
        self._capacity.release(job)
        del self._threads[job.task.id]

    def dispatch(self) -> None:
        while job := self._capacity.next_job():
            self._observer.started(job.task)
            # A daemon, so that a download stuck in a read cannot hold up Ctrl-C.
            thread = threading.Thread(target=self._work, args=(job,), daemon=True)
            thread.start()
            self._threads[job.task.id] = thread

    def close(self) -> None:
        self._children.close()
        self._host.resources.close()
        deadline = time.monotonic() + 1
        for thread in self._threads.values():
            thread.join(max(0, deadline - time.monotonic()))
        self._pool.close()

    def _work(self, job: Job) -> None:
        folder = self._scratch / str(next(self._numbers))
        try:
            outcome = self._outcome(job, folder)
        except CancelledError:
            return
        except Exception as error:
            outcome = Outcome(job.task, State.FAILED, error=explain(error), log=read_log(folder))
        finally:
            remove_tree(folder)
        self._callbacks.pop(job.task.id)(job, outcome)

    def _outcome(self, job: Job, folder: Path) -> Outcome:
        task, store = job.task, self._host.store
        if task.kind is Kind.PROBE:
            probe = Probe(task.hints | task.params, job.values, job.inputs, store.locate, self._host)
            return Outcome(task, State.RAN, call(task.function, probe))
        with self._own_key(job):
            if task.cacheable and (result := store.lookup(job.key) or self._fetch(job)):
                return Outcome(task, State.CACHED, result)
            with self._seat(job), self._machine(job, needed=job.lane is None):
                self._progress(job, "")
                started = time.monotonic()
                folder.mkdir()
                try:
                    made = self._call(job, folder)
                finally:
                    store.confirm_unchanged(job.inputs.values())
                # A command whose children we killed may still have exited with 0.
                self._check_not_cancelled()
                result = store.publish(job.key if task.cacheable else None, made, folder)
        if task.cacheable and self._host.shared:
            self._host.shared.offer(job, result)
        return Outcome(task, State.RAN, result, seconds=time.monotonic() - started)

    def _fetch(self, job: Job) -> Result | None:
        if not self._host.shared:
            return None
        with self._machine(job, needed=True):
            return self._host.shared.fetch(job)

    def _call(self, job: Job, folder: Path) -> Made:
        task = job.task
        given: dict[str, Any] = {
            "params": task.hints | task.params,
            "values": job.values,
            "inputs": job.inputs,
            "locate": self._host.store.locate,
            "folder": folder,
            "cores": self._capacity.cores_for(job),
            "device": job.device and self._host.vault.reveal(job.device),
            "children": self._children,
            "progress": lambda note: self._progress(job, note),
        }
        if task.needs.process is Process.COORDINATOR:
            using_host = functools.partial(self._machine, job, needed=job.lane is not None)
            made: Made = call(
                task.function, HostContext(**given, host=self._host, seat=job.seat, using_host=using_host)
            )
            return made
        return self._pool.call(task.function, Context(**given), fresh=task.needs.process is Process.FRESH)

    def _seat(self, job: Job) -> contextlib.AbstractContextManager[object]:
        if job.seat is None:
            return contextlib.nullcontext()
        note = "waiting for another edgepipe run to finish with the device"
        return hold_everywhere(f"device-{job.seat.id}", alone=True, waiting=lambda: self._progress(job, note))

    def _machine(self, job: Job, needed: bool) -> contextlib.AbstractContextManager[object]:
        if not needed:
            return contextlib.nullcontext()
        alone = job.task.kind is Kind.TIMING and job.lane is None
        note = (
            "waiting for other edgepipe work to finish" if alone else "waiting for a timing on this machine to finish"
        )
        return hold_machine(alone, lambda: self._progress(job, note))

    @contextlib.contextmanager
    def _own_key(self, job: Job) -> Iterator[None]:
        """Lets one run build while the others wait for its result."""
        if not job.task.cacheable:
            yield
            return
        path = self._host.store.cache.locks / job.key

        def waiting() -> None:
            holder = ""
            with contextlib.suppress(FileNotFoundError):
                holder = path.read_text().strip()
            if holder != f"process {os.getpid()}":  # two variants of one run may need the same
                self._progress(job, f"waiting for {holder or 'another run'}, which is doing the same work")

        with hold(path, waiting=waiting) as descriptor:
            os.write(descriptor, f"process {os.getpid():<7}".encode())
            yield
            # Only after success: whoever then locks a new file finds the result, and builds nothing.
            path.unlink(missing_ok=True)

    def _progress(self, job: Job, note: str) -> None:
        self._check_not_cancelled()
        self._observer.progress(job.task, note)

    def _check_not_cancelled(self) -> None:
        if self._children.closed:
            raise CancelledError
