"""The scheduler and the worker, as programs that run until they are told to stop."""

# mypy: allow-untyped-calls

import asyncio
import contextlib
import gc
import logging
import signal
import tempfile
from collections.abc import Callable, Coroutine
from typing import Any

import distributed
from distributed.utils import get_ip

from edgepipe.cluster.equipment import Equipment
from edgepipe.cluster.network import LOOPBACK, Endpoint, configure_dask
from edgepipe.cluster.reception import Reception
from edgepipe.engine.observer import Observer
from edgepipe.errors import TaskError

Say = Callable[[str], None]

# Dask opens a web port whatever it is told.
_NO_WEB: dict[str, Any] = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}


def serve_scheduler(endpoint: Endpoint, say: Say) -> None:
    async def serve() -> None:
        scheduler = distributed.Scheduler(
            host=endpoint.host, port=endpoint.port, protocol=endpoint.protocol, security=endpoint.security(), **_NO_WEB
        )
        try:
            await scheduler.start()
        except RuntimeError as error:
            raise TaskError(f"cannot listen at {endpoint}: {error.__cause__ or error}") from None
        async with scheduler:
            say(f"Listening at {scheduler.listen_address}")
            await scheduler.finished()

    _until_stopped(serve())


def serve_worker(endpoint: Endpoint, equipment: Equipment, observer: Observer, say: Say) -> None:
    async def serve() -> None:
        await endpoint.knock()
        for each in await asyncio.to_thread(lambda: equipment.probe(equipment.offer().devices)):
            say(f"{each.url}: {each.facts.summary()}" if each.facts else str(each.problem))
        while True:
            try:
                await _work(endpoint, equipment, observer, say)
            except (RuntimeError, OSError) as error:  # the scheduler went again while we joined, or a fault here
                say(f"Cannot join {endpoint}: {error.__cause__ or error}")
                await asyncio.sleep(5)
            say(f"Lost the scheduler at {endpoint}; waiting for it to return")
            while not await _is_back(endpoint):
                await asyncio.sleep(1)

    _until_stopped(serve())


async def _is_back(endpoint: Endpoint) -> bool:
    try:
        await endpoint.knock()
    except TaskError:
        return False
    return True


async def _work(endpoint: Endpoint, equipment: Equipment, observer: Observer, say: Say) -> None:
    offer, reception = equipment.offer(), Reception(equipment, observer)
    with tempfile.TemporaryDirectory() as folder:
        async with distributed.Worker(
            str(endpoint),
            # Only on the interface that leads to the scheduler. Left to itself, it would listen on all.
            host=get_ip(endpoint.host, endpoint.port) if endpoint.protocol == "tls" else LOOPBACK,
            protocol=endpoint.protocol,
            security=endpoint.security(),
            nthreads=offer.cores + 1,  # one is always free to start a device's task
            resources=offer.resources(),
            plugins=(reception,),
            memory_limit=0,  # the work is in child processes, which the executor budgets for
            local_directory=folder,
            death_timeout=30,
            **_NO_WEB,
        ) as worker:
            sdks = "".join(f", {name} {identity['version']}" for name, identity in offer.sdks.items())
            say(f"Joined {endpoint} as {offer.name}, with {offer.cores} cores, {len(offer.devices)} devices{sdks}")
            while worker.status is distributed.Status.running:
                await asyncio.sleep(0.5)
                if silent := reception.silent():
                    await asyncio.to_thread(reception.dismiss, silent)


def _until_stopped(serving: Coroutine[None, None, None]) -> None:
    async def main() -> None:
        task = asyncio.create_task(serving)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    gc.set_threshold(10_000)  # other commands are over too soon to collect garbage
    configure_dask(logging.WARNING)
    asyncio.run(main())
