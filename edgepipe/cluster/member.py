"""A worker, as one run sees it."""

import asyncio
import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent import futures
from typing import Any

import distributed

from edgepipe.cluster import transfer
from edgepipe.cluster.equipment import Offer, sdk_token
from edgepipe.cluster.guest import GoneError, UnfitError
from edgepipe.cluster.reception import STAY_SECONDS, Parcel, answer
from edgepipe.engine.context import Host
from edgepipe.engine.locks import between_timings
from edgepipe.engine.task import Json, Task
from edgepipe.engine.tree import Blob, digest_of
from edgepipe.errors import EdgepipeError

_CALL_SECONDS = 180

_log = logging.getLogger(__name__)


class Member:
    def __init__(self, client: distributed.Client, address: str, run: str, host: Host) -> None:
        self._client, self.address, self._run, self._host = client, address, run, host
        self._loop: asyncio.AbstractEventLoop = client.loop.asyncio_loop  # type: ignore[union-attr]
        self.gone = threading.Event()
        self._sending = threading.Lock()
        self._unfit = threading.Lock()  # taken by the first to hear of it
        self._tools: dict[str, dict[str, str]] = {}
        self.offer: Offer = self.ask("offer")
        threading.Thread(target=self._keep_in_touch, daemon=True).start()

    def ask(self, method: str, *arguments: object, seconds: float = _CALL_SECONDS) -> Any:
        """Calls a method of this run's Guest there."""
        deadline, given = time.monotonic() + seconds, (self._run, method, Parcel(arguments))

        async def call() -> dict[str, Parcel]:
            replies: dict[str, Parcel] = await self._client.run(
                answer, *given, workers=[self.address], asynchronous=True
            )
            return replies

        if not self.gone.is_set():
            # Not a blocking call, which would go on knocking at a worker that is known to be dead.
            reply = asyncio.run_coroutine_threadsafe(call(), self._loop)
            while not (futures.wait([reply], 0.2).done or self.gone.is_set() or time.monotonic() > deadline):
                pass
            if not reply.cancel() and not reply.exception():
                return self.open(reply.result()[self.address])
        raise GoneError(f"the worker at {self.address} does not answer")

    def open(self, parcel: Parcel) -> Any:
        if isinstance(parcel.error, UnfitError) and hasattr(self, "offer") and self._unfit.acquire(blocking=False):
            _log.warning("warning: this run goes on without the worker %s, since %s", self.offer.name, parcel.error)
            self.leave()
        return parcel.open()

    def sdk(self, token: str) -> Json:
        return next((each for name, each in self.offer.sdks.items() if sdk_token(name, each) == token), None)

    def tools(self, task: Task) -> dict[str, str]:
        compiler = task.params.get("compiler")
        question = digest_of([task.needs.tools, task.function, task.params.get("runtime"), compiler])
        if question not in self._tools:
            self._tools[question] = self.ask("tools", task, self._host.vault.texts_in(compiler))
        return self._tools[question]

    def send(self, blobs: list[Blob]) -> None:
        """Those that it lacks. One job at a time, since several often need the same model."""
        with self._sending:
            for message in self._messages(self.ask("lacking", blobs, seconds=math.inf)):
                with between_timings():
                    self.ask("write", "inputs", message, transfer.read(self._host.store, message))

    def collect(self, blobs: list[Blob]) -> None:
        store, name = self._host.store, os.urandom(8).hex()
        for message in self._messages(store.lacking(blobs)):
            with between_timings():
                transfer.write(store, name, message, self.ask("read", message))

    def leave(self) -> None:
        with contextlib.suppress(EdgepipeError):
            self.ask("close", seconds=3)
        self.gone.set()

    def _messages(self, blobs: Iterable[Blob]) -> Iterator[list[transfer.Piece]]:
        for message in transfer.messages(blobs):
            self.ask("await_timing", seconds=math.inf)  # the scheduler tells us if it dies meanwhile
            yield message

    def _keep_in_touch(self) -> None:
        while not self.gone.wait(STAY_SECONDS / 6):
            with contextlib.suppress(EdgepipeError):
                self.ask("stay")
