"""Runs jobs on this machine."""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from edgepipe.engine.capacity import Capacity
from edgepipe.engine.children import CancelledError, GuardedChildren
from edgepipe.engine.context import Context, Host, HostContext, call, explain, read_log
from edgepipe.engine.files import remove_tree
from edgepipe.engine.job import Job
from edgepipe.engine.locks import MachineLock, hold
from edgepipe.engine.observer import Observer
from edgepipe.engine.pool import WorkerPool
from edgepipe.engine.result import Made, Outcome, State
from edgepipe.engine.task import Kind, Process


class LocalExecutor:
    def __init__(self, host: Host, capacity: Capacity, observer: Observer) -> None:
        self._host, self._capacity, self._observer = host, capacity, observer
        self._scratch = host.store.lease.folder
        self._children = GuardedChildren(self._scratch)
        self._pool = WorkerPool(self._children, self._scratch)
        self._machine = MachineLock()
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
        with self._own_key(job):
            if task.cacheable and (result := store.lookup(job.key)):
                return Outcome(task, State.CACHED, result)
            alone = task.kind is Kind.TIMING
            note = f"waiting for another edgepipe run to finish {'working' if alone else 'a timing'}"
            with self._machine.held(alone, lambda: self._progress(job, note)):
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
        return Outcome(task, State.RAN, result, seconds=time.monotonic() - started)

    def _call(self, job: Job, folder: Path) -> Made:
        task = job.task
        given: dict[str, Any] = {
            "params": task.hints | task.params,
            "values": job.values,
            "inputs": job.inputs,
            "locate": self._host.store.locate,
            "folder": folder,
            "cores": self._capacity.cores_for(job),
            "device": task.needs.device and self._host.vault.reveal(task.needs.device),
            "children": self._children,
            "progress": lambda note: self._progress(job, note),
        }
        if task.needs.process is Process.COORDINATOR:
            made: Made = call(task.function, HostContext(**given, host=self._host))
            return made
        return self._pool.call(task.function, Context(**given), fresh=task.needs.process is Process.FRESH)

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
