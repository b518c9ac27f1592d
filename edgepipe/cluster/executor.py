"""Runs jobs on a cluster's workers.

Each result comes back into this machine's cache before it counts, so a worker or a scheduler that dies takes no
finished work with it.
"""

# mypy: allow-untyped-calls

import contextlib
import dataclasses
import json
import logging
import os
import queue
import threading
import time
from collections.abc import Callable

from distributed import Future

from edgepipe import steps
from edgepipe.cluster.equipment import CORES, device_resource
from edgepipe.cluster.guest import GoneError, Order, tools_here
from edgepipe.cluster.lab import GRACE_SECONDS, Lab
from edgepipe.cluster.member import Member
from edgepipe.cluster.reception import TOPIC, Parcel, carry_out
from edgepipe.devices.local import local_facts
from edgepipe.devices.transport import Address
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.context import Host, explain
from edgepipe.engine.job import Executor, Job, LostError
from edgepipe.engine.keys import system
from edgepipe.engine.locks import between_timings
from edgepipe.engine.observer import Observer
from edgepipe.engine.result import Outcome, State
from edgepipe.engine.task import Json, Kind
from edgepipe.errors import DamagedCacheError, TaskError
from edgepipe.toolchains.installed import InstalledSdk

_ATTEMPTS = 4

_log = logging.getLogger(__name__)


class _InFlight(Capacity):
    """A device takes its jobs in their turn. Of the others, Dask gets enough to keep every core busy."""

    def __init__(self, lab: Lab) -> None:
        super().__init__()
        self._lab = lab

    def fit(self, together: list[Job]) -> bool:
        return len(together) <= sum(each.offer.cores for each in self._lab.members)


class ClusterExecutor:
    def __init__(self, host: Host, lab: Lab, local: Executor, observer: Observer) -> None:
        self._host, self._lab, self._local, self._observer = host, lab, local, observer
        self._in_flight = _InFlight(lab)
        self._callbacks: dict[str, Callable[[Job, Outcome], None]] = {}
        self._returned: queue.SimpleQueue[Job] = queue.SimpleQueue()  # jobs that no worker can do
        self._news: dict[str, queue.SimpleQueue[Json]] = {}  # by order
        self._lost_seats: set[str] = set()
        self._warned: set[str] = set()
        self._closed = False
        lab.client.subscribe_topic(TOPIC, lambda event: self._hear(event[1]))

    def submit(self, job: Job, finished: Callable[[Job, Outcome], None]) -> None:
        needs = job.task.needs
        # Downloads stay with their credentials, and `local` is always this machine.
        if job.task.kind is Kind.PROBE or (job.seat is None and (needs.device or not needs.cores)):
            self._local.submit(job, finished)
        else:
            self._callbacks[job.task.id] = finished
            self._in_flight.add(job)

    def release(self, job: Job) -> None:
        (self._in_flight if self._callbacks.pop(job.task.id, None) else self._local).release(job)

    def dispatch(self) -> None:
        while not self._returned.empty():
            self._in_flight.release(returned := self._returned.get())
            self._local.submit(returned, self._callbacks.pop(returned.task.id))
        self._local.dispatch()
        while job := self._in_flight.next_job():
            self._observer.started(job.task)
            threading.Thread(target=self._work, args=(job,), daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def _work(self, job: Job) -> None:
        try:
            outcome = self._outcome(job)
        except Exception as error:
            outcome = Outcome(job.task, State.FAILED, error=explain(error))
        if outcome:
            self._callbacks[job.task.id](job, outcome)
        else:
            self._returned.put(job)

    def _outcome(self, job: Job) -> Outcome | None:
        if job.task.cacheable and self._host.shared:
            with between_timings():
                if result := self._host.shared.fetch(job):
                    return Outcome(job.task, State.CACHED, result)
        for attempt in range(1, _ATTEMPTS):
            with contextlib.suppress(GoneError, DamagedCacheError):
                return self._attempt(job)
            self._observer.progress(job.task, f"attempt {attempt} was cut short on its worker; starting again")
            self._lab.lost.wait(1)  # for the scheduler to see who is gone
        return self._attempt(job)

    def _attempt(self, job: Job) -> Outcome | None:
        self._check_scheduler()
        url: str | None
        if job.seat:
            holder, own_url = self._holder(job, job.seat.id)
            members, url, resources = [holder], own_url, {device_resource(own_url): 1}
        elif members := self._builders(job):
            url, resources = None, {CORES: min(job.task.needs.cores, members[0].offer.cores)}
        else:
            return None
        texts = self._host.vault.texts_in([job.task.params, job.task.hints, job.values, job.device])
        member, outcome = self._order(Order(os.urandom(8).hex(), job, texts, url), members, resources)
        if isinstance(outcome.error, DamagedCacheError):
            raise outcome.error
        if outcome.error:
            outcome = dataclasses.replace(
                outcome, error=type(outcome.error)(f"on {member.offer.name}: {outcome.error}")
            )
        if outcome.succeeded:
            self._host.store.confirm_unchanged(job.inputs.values())
            member.collect(outcome.result.blobs())
        if outcome.succeeded and job.task.cacheable:
            self._host.store.record(job.key, outcome.result)
            shared, offer = self._host.shared, member.offer
            if shared and offer.system == system() and offer.shares_to != shared.destination:
                shared.offer(job, outcome.result)
        return dataclasses.replace(outcome, task=job.task)

    def _order(self, order: Order, members: list[Member], resources: dict[str, int]) -> tuple[Member, Outcome]:
        """Dask picks one of the members, and another if that one dies."""
        by_address, task = {each.address: each for each in members}, order.job.task
        news = self._news[order.id] = queue.SimpleQueue()
        future: Future[tuple[str, Parcel]] = self._lab.client.submit(
            carry_out,
            self._lab.run,
            Parcel(order),
            key=f"edgepipe-{order.id}",
            pure=False,
            workers=list(by_address),
            resources=resources,
        )
        # Not here, since Dask runs it again if its worker dies with the result, and then it may ask for files again.
        threading.Thread(target=lambda: news.put({"reply": _reply(future)}), daemon=True).start()
        try:
            while not all(each.gone.is_set() for each in members):  # then, Dask would wait for ever
                with contextlib.suppress(queue.Empty):
                    match news.get(timeout=0.5):
                        case {"note": note}:
                            self._observer.progress(task, note)
                        case {"lacking": True, "from": address}:
                            self._supply(by_address[address], order)
                        case {"reply": (address, parcel)}:
                            outcome: Outcome = by_address[address].open(parcel) if address else parcel.open()
                            return by_address[address], outcome
                self._check_scheduler()
            raise GoneError("its worker has left the cluster")
        finally:
            del self._news[order.id]
            future.release()

    def _supply(self, member: Member, order: Order) -> None:
        try:
            member.send(order.job.blobs())
        finally:
            self._host.store.confirm_unchanged(order.job.inputs.values())
        member.ask("supplied", order.id)

    def _hear(self, news: Json) -> None:
        if waiting := self._news.get(news["order"]):
            waiting.put(news)

    def _check_scheduler(self) -> None:
        if self._closed or self._lab.lost.is_set():
            raise TaskError(f"lost the scheduler at {self._lab.endpoint}; run again once it is back. Builds are kept.")

    def _holder(self, job: Job, device_id: str) -> tuple[Member, str]:
        """Of several, every run picks the same, whose lock on the device then keeps those runs apart."""
        assert job.device
        address = Address(**json.loads(self._host.vault.reveal(job.device)))
        deadline = time.monotonic() + GRACE_SECONDS
        while not (ways := self._lab.ways_to(address, device_id)):
            if device_id in self._lost_seats or time.monotonic() > deadline:
                self._lost_seats.add(device_id)
                raise LostError("the worker that has its device has left the cluster")
            self._observer.progress(job.task, "waiting for the worker that has its device")
            time.sleep(0.2)
            self._check_scheduler()
        holders = list(ways)
        hosts = {local_facts().id: "this machine"} | {each.offer.host_id: each.offer.name for each in self._lab.members}
        if job.task.kind is Kind.TIMING and device_id in hosts:
            # Only a worker there takes the lock that keeps that host's builds away.
            holders = [each for each in holders if each.offer.host_id == device_id]
            if not holders:
                raise TaskError(
                    f"{address} is also a host of the lab ({hosts[device_id]}), whose builds would disturb a timing. "
                    "List it in the file of a worker on that very host, or run there with the device `local`."
                )
        if sdk := InstalledSdk.of(job.task.hints | job.task.params):
            holders = [each for each in holders if each.sdk(sdk.place)]
            if not holders:
                raise TaskError(f"the worker that has its device needs the {sdk.place} too")
        return holders[0], ways[holders[0]]

    def _builders(self, job: Job) -> list[Member]:
        """Those that would make what the key says. With none, it is built on this machine."""
        task, sdk = job.task, InstalledSdk.of(job.task.hints | job.task.params)
        wanted = {name: version for name, version in job.fingerprint["tools"].items() if name != "Python"}
        wanted |= {"compiler": task.params["compiler version"]} if "compiler" in task.params else {}
        faults = {each: _unlike(each, job, wanted, sdk) for each in self._lab.members}
        members = [each for each, fault in faults.items() if not fault]
        if not members:
            why = next((f"{each.offer.name} {fault}" for each, fault in faults.items()), "no worker is left")
            if (sdk and not self._lab.has_here(sdk)) or tools_here(self._host, task) != wanted:
                raise TaskError(f"nothing in the cluster can do it: {why}")
            if why not in self._warned:
                self._warned.add(why)
                _log.warning('warning: "%s" and tasks like it run on this machine, since %s', task.title, why)
            return []
        members = [each for each in members if job.key in each.offer.built] or members
        members = [each for each in members if each.offer.memory_mb >= job.memory_mb] or members
        cores = min(task.needs.cores, max(each.offer.cores for each in members))
        return [each for each in members if each.offer.cores >= cores]


def _reply(future: "Future[tuple[str, Parcel]]") -> tuple[str, Parcel]:
    try:
        return future.result()
    except BaseException as error:  # such as a cancellation; our own errors come in the parcel
        return "", Parcel(None, GoneError(f"the cluster dropped it ({type(error).__name__}); see the workers' logs"))


def _unlike(member: Member, job: Job, wanted: dict[str, str], sdk: InstalledSdk | None) -> str | None:
    """Why it cannot do a job, if it cannot."""
    if sdk and member.sdk(sdk.place) != sdk.identity:
        return f"lacks that copy of the {sdk.place}"
    # An SDK or a compiler is in the key by its own identity, whatever machine it is on.
    if not (sdk or "compiler" in wanted) and member.offer.system[0] != system()[0]:
        return f"has {member.offer.system[0]}, not {system()[0]}"
    # The C library stands for the system's programs, which a step may call.
    if job.task.function.startswith(f"{steps.__name__}.") and member.offer.system != system():
        return f"has {member.offer.system[1]}, not {system()[1]}"
    theirs = member.tools(job.task) if wanted else {}
    return next(
        (f"has {name} {theirs.get(name)}, not {ours}" for name, ours in wanted.items() if theirs.get(name) != ours),
        None,
    )
