"""What Dask calls on a worker. Nothing here raises, since Dask would log the call, and send that to its scheduler."""

# mypy: allow-untyped-calls

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import distributed

from edgepipe.cluster.equipment import Equipment, Offer
from edgepipe.cluster.guest import Guest, Order, UnfitError
from edgepipe.engine.context import explain
from edgepipe.engine.observer import Observer
from edgepipe.engine.task import Json
from edgepipe.errors import EdgepipeError

TOPIC = "edgepipe"
STAY_SECONDS = 30
"""A run that says nothing for so long was killed."""


@dataclass(frozen=True, repr=False)
class Parcel:
    """Keeps what it holds out of every log."""

    content: Any
    error: EdgepipeError | None = None

    def open(self) -> Any:
        if self.error:
            raise self.error
        return self.content


class Reception(distributed.WorkerPlugin):
    name = "edgepipe"

    def __init__(self, equipment: Equipment, observer: Observer) -> None:
        self._equipment, self._observer = equipment, observer
        self._guests: dict[str, Guest] = {}
        self._lock = threading.Lock()
        self.threads = ThreadPoolExecutor(64)  # so that a transfer never holds up a run's sign of life

    def setup(self, worker: distributed.Worker) -> None:
        self._worker = worker

    async def teardown(self, worker: distributed.Worker) -> None:
        await asyncio.to_thread(self.dismiss, list(self._guests))

    def guest(self, run: str) -> Guest:
        with self._lock:
            if run not in self._guests:
                self._guests[run] = Guest(self._equipment, self._tell, self._observer)
            self._guests[run].heard_at = time.monotonic()
            return self._guests[run]

    def silent(self) -> list[str]:
        with self._lock:
            return [run for run, guest in self._guests.items() if time.monotonic() - guest.heard_at > STAY_SECONDS]

    def dismiss(self, runs: list[str]) -> None:
        for run in runs:
            with contextlib.suppress(KeyError):
                with self._lock:
                    guest = self._guests.pop(run)
                guest.close()

    def _tell(self, order: str, news: Json) -> None:
        self._worker.log_event(TOPIC, news | {"order": order, "from": self._worker.address})


def _reception(worker: distributed.Worker) -> Reception:
    reception = worker.plugins[Reception.name]
    assert isinstance(reception, Reception)
    return reception


def _wrapped(work: Callable[[], object]) -> Parcel:
    try:
        return Parcel(work())
    except OSError as error:  # of its cache; a task's own come in its outcome
        return Parcel(None, UnfitError(f"it cannot use its cache: {error.strerror or error}"))
    except Exception as error:
        return Parcel(None, explain(error))


async def answer(run: str, method: str, arguments: Parcel, dask_worker: distributed.Worker) -> Parcel:
    """Calls one of the guest's methods, beside the tasks and not behind them."""
    reception = _reception(dask_worker)

    def work() -> object:
        if method == "close":
            reception.dismiss([run])
            return None
        return getattr(reception.guest(run), method)(*arguments.content)

    parcel = await asyncio.get_running_loop().run_in_executor(reception.threads, _wrapped, work)
    if isinstance(parcel.content, Offer):
        await dask_worker.set_resources(**parcel.content.resources())
    return parcel


def carry_out(run: str, parcel: Parcel) -> tuple[str, Parcel]:
    worker = distributed.get_worker()
    order: Order = parcel.content
    if order.url:
        distributed.secede()  # it waits for a device, so it leaves its thread to a build
    task = worker.state.tasks[worker.get_current_task()]

    def is_wanted() -> bool:
        return task.state != "cancelled"  # Dask cannot end a thread, and keeps its resources until that ends

    return worker.address, _wrapped(lambda: _reception(worker).guest(run).carry_out(order, is_wanted))
