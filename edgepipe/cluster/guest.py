"""One run's stay on a worker, with a session and an executor like those of a local run."""

import contextlib
import dataclasses
import json
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from edgepipe.cluster import transfer
from edgepipe.cluster.equipment import Equipment, Offer
from edgepipe.devices.inventory import Listed
from edgepipe.devices.local import local_facts
from edgepipe.devices.transport import Address
from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.context import Host, Probe, call
from edgepipe.engine.executor import LocalExecutor
from edgepipe.engine.job import Job
from edgepipe.engine.keys import code_digest, tools_of
from edgepipe.engine.locks import between_timings
from edgepipe.engine.observer import Observer
from edgepipe.engine.result import Outcome, Result, State
from edgepipe.engine.session import open_session
from edgepipe.engine.task import Json, Task
from edgepipe.engine.tree import Blob, Tree
from edgepipe.engine.vault import Vault
from edgepipe.errors import DamagedCacheError, EdgepipeError, InputError, TaskError
from edgepipe.toolchains.compilers import Compiler

Tell = Callable[[str, Json], None]
"""Sends the coordinator news of an order."""


class GoneError(TaskError):
    """A worker did not answer, or was stopped. Worth another attempt."""


class UnfitError(GoneError):
    """A worker cannot keep files, as when its disk is full."""


@dataclass(frozen=True)
class Order:
    id: str
    job: Job
    texts: dict[str, str]  # of the vault tokens in it
    url: str | None  # the worker's own for its device


def tools_here(host: Host, task: Task) -> dict[str, str]:
    """This machine's versions of what the task's key names."""
    found = tools_of(task)
    if "compiler" in task.params:
        found["compiler"] = "not installed"
        with contextlib.suppress(OSError, InputError):
            compiler = Compiler(**json.loads(host.vault.reveal(task.params["compiler"])))
            found["compiler"] = compiler.as_params(host)["compiler version"]
    return found


class _Notes(Observer):
    def __init__(self, tell: Tell) -> None:
        self._tell, self._last = tell, dict[str, str]()

    def progress(self, task: Task, note: str) -> None:
        if self._last.get(task.id, "") != note:
            self._last[task.id] = note
            self._tell(task.id, {"note": note})


class Guest:
    """The coordinator calls its public methods, from several threads at once."""

    def __init__(self, equipment: Equipment, tell: Tell, observer: Observer) -> None:
        self._equipment, self._tell, self._observer = equipment, tell, observer
        self._stack = contextlib.ExitStack()
        self._host = self._stack.enter_context(open_session(Cache(), Vault(), "worker")).host
        self._host.vault.adopt(equipment.sdk_places())
        self._executor = LocalExecutor(self._host, Capacity(equipment.cores), _Notes(tell))
        self._lock = threading.Lock()
        self._supplied: set[str] = set()
        self._closed = False
        self.heard_at = time.monotonic()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._executor.close()
        self._stack.close()

    def stay(self) -> None:
        """Any call shows that the run is still there."""

    def offer(self) -> Offer:
        if code_digest.__wrapped__() != code_digest():
            raise InputError("its edgepipe has changed since it started; start it again")
        return self._equipment.offer(self._host.shared.destination if self._host.shared else None)

    def probe_devices(self, urls: list[str]) -> list[Listed]:
        return self._equipment.probe(urls)

    def tools(self, task: Task, texts: dict[str, str]) -> dict[str, str]:
        self._host.vault.adopt(texts)
        return tools_here(self._host, task)

    def probe(
        self, task: Task, values: dict[str, Json], inputs: dict[str, Tree], texts: dict[str, str]
    ) -> tuple[Result, dict[str, str]]:
        """With the texts that the tasks which it returns will need, such as a compiler's flags."""
        host = self._host
        host.vault.adopt(texts)
        result = call(task.function, Probe(task.hints | task.params, values, inputs, host.store.locate, host))
        return result, host.vault.texts_in([[each.params, each.hints] for each in result.then])

    def lacking(self, blobs: list[Blob]) -> list[Blob]:
        """After a look in the shared cache. A damaged file counts as lacking."""
        store = self._host.store
        with between_timings():
            store.fetch_late(blobs)
            for blob in set(blobs).difference(store.lacking(blobs)):
                with contextlib.suppress(DamagedCacheError):
                    store.locate(blob)
        return store.lacking(blobs)

    def await_timing(self) -> None:
        """Not a part of `read` and `write`, whose caller holds its own machine's lock, which may be this one."""
        with between_timings():
            pass

    def read(self, message: list[transfer.Piece]) -> list[bytes]:
        return transfer.read(self._host.store, message)

    def write(self, name: str, message: list[transfer.Piece], contents: list[bytes]) -> None:
        transfer.write(self._host.store, name, message, contents)

    def supplied(self, order: str) -> None:
        self._supplied.add(order)

    def carry_out(self, order: Order, is_wanted: Callable[[], bool]) -> Outcome:
        task, store = order.job.task, self._host.store
        if task.cacheable and (result := store.lookup(order.job.key)):
            return Outcome(task, State.CACHED, result)
        if self.lacking(order.job.blobs()):
            self._tell(order.id, {"lacking": True})
            while order.id not in self._supplied:
                if self._closed or not is_wanted():
                    raise GoneError("its worker stopped waiting for its inputs")
                time.sleep(0.01)
        outcome = self._run(self._own_job(order))
        if outcome.succeeded and task.cacheable:
            self._equipment.built.append(order.job.key)
        self._observer.finished(outcome := dataclasses.replace(outcome, task=task))
        redact = self._equipment.variables.redact
        error: EdgepipeError | None = outcome.error and type(outcome.error)(redact(str(outcome.error)))
        return dataclasses.replace(outcome, error=error, log=redact(outcome.log))

    def _own_job(self, order: Order) -> Job:
        job, vault = order.job, self._host.vault
        vault.adopt(order.texts)
        if job.seat and job.device and order.url:
            address = self._equipment.address(Address(**json.loads(vault.reveal(job.device))), order.url)
            seat = {"on_host": job.seat.id == local_facts().id, "address": vault.conceal(address.text)}
            job = dataclasses.replace(job, seat=dataclasses.replace(job.seat, **seat))  # type: ignore[arg-type]
        # Under the order's id, since Dask may send one task twice.
        return dataclasses.replace(job, task=dataclasses.replace(job.task, id=order.id))

    def _run(self, job: Job) -> Outcome:
        finished: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
        with self._lock:
            if not self._closed:
                self._executor.submit(job, lambda _, outcome: finished.put(outcome))
                self._executor.dispatch()
        while not self._closed:
            with contextlib.suppress(queue.Empty):
                outcome = finished.get(timeout=1)
                with self._lock:
                    if not self._closed:
                        self._executor.release(job)
                        self._executor.dispatch()
                        return outcome
        raise GoneError("its worker was stopped")
