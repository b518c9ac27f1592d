"""One run's connection to a cluster: which workers there are, and which of them has a device, an SDK or a compiler."""

# mypy: allow-untyped-calls

import asyncio
import contextlib
import logging
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import distributed

from edgepipe.cluster.equipment import edition, sdk_token
from edgepipe.cluster.guest import GoneError
from edgepipe.cluster.member import Member
from edgepipe.cluster.network import Endpoint, configure_dask
from edgepipe.devices.facts import Facts
from edgepipe.devices.inventory import Listed
from edgepipe.devices.pools import no_match
from edgepipe.devices.transport import Address
from edgepipe.engine.context import Host, Probe, call
from edgepipe.engine.result import Result
from edgepipe.engine.task import Json, Task
from edgepipe.engine.tree import blobs_of
from edgepipe.errors import EdgepipeError, InputError, TaskError, UnavailableError, some_of
from edgepipe.manifest.devices import ANY_PHONE
from edgepipe.toolchains.installed import InstalledSdk

T = TypeVar("T")
U = TypeVar("U")

GRACE_SECONDS = 10
"""For a worker that is just starting."""
_POLL_SECONDS = 0.5
_SCHEDULER_SECONDS = 60

_log = logging.getLogger(__name__)


def _each(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(work, items))


def _any_matches(listed: list[Listed], match: Json) -> bool:
    return any(each.facts and each.facts.matches(match) for each in listed)


class Lab:
    def __init__(self, address: str, host: Host) -> None:
        self.endpoint, self._host, self.run = Endpoint.parse(address), host, os.urandom(8).hex()
        self.members: list[Member] = []
        self.refused: list[str] = []
        self.lost = threading.Event()  # the scheduler, or this run's interest in it
        self._seen: set[str] = set()
        self._own_sdks: dict[str, Json] = {}
        configure_dask(logging.CRITICAL + 1)
        asyncio.run(self.endpoint.knock())
        with warnings.catch_warnings(action="ignore"):  # of versions, which are checked task by task
            self.client = distributed.Client(
                str(self.endpoint), security=self.endpoint.security(), set_as_default=False
            )
        try:
            self._await_members()
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        _each(Member.leave, self.members)
        self.lost.set()
        with contextlib.suppress(OSError):
            self.client.close(timeout=2)

    def require_device(self, address: Address, match: Json) -> None:
        if not (match or self._named(address)):
            raise InputError(self._no_device(address))
        if not match:
            return
        devices = [device for each in self.members for device in each.offer.devices.items()]
        listed = [Listed(url, url, facts, None) for url, facts in devices if facts]
        if not _any_matches(listed, match) and not _any_matches(probed := self.probe_matching(match), match):
            raise InputError(no_match(address.name, match, [*listed, *probed]))

    def ways_to(self, address: Address, device_id: str) -> dict[Member, str]:
        """By its address too, since boards that were cloned from one image may share an id."""
        return {
            member: url
            for member, urls in self._named(address).items()
            for url in urls
            if (facts := member.offer.devices[url]) and facts.id == device_id
        }

    def probe_device(self, address: Address) -> Facts:
        holders = self._named(address)
        listed = self._probe_devices(lambda member: holders.get(member, []))
        found = {each.facts.id: each.facts for each in listed if each.facts}
        if len(found) > 1:
            hosts = some_of(each.offer.name for each in holders)
            raise InputError(f"{address} names {len(found)} devices, on {hosts}. Name one, or give a `match`.")
        if not found:
            raise UnavailableError(f"{address.name}: {listed[0].problem}" if listed else self._no_device(address))
        return next(iter(found.values()))

    def probe_matching(self, match: Json) -> list[Listed]:
        return self._probe_devices(lambda member: self._matching(member, match))

    def choose_sdk(self, name: str, own: InstalledSdk | None) -> InstalledSdk:
        """Where the manifest's SDK is found on this machine too, that settles the version."""
        identities = [each.offer.sdks[name] for each in self._largest_first() if name in each.offer.sdks]
        if own:
            token = sdk_token(name, own.identity)
            self._own_sdks[token] = own.identity
            self._host.vault.adopt({token: self._host.vault.reveal(own.place)})
            identities = [each for each in (*identities, own.identity) if sdk_token(name, each) == token]
        if not identities:
            raise InputError(
                f"no worker has the {name} SDK; start one where it is installed, with `sdks: {{{name}: FOLDER}}` "
                "in its file"
            )
        if len(versions := sorted({each["version"] for each in identities})) > 1:
            raise InputError(
                f"the workers' {name} SDKs are {' and '.join(versions)}; give each its own label in `sdks`"
            )
        return InstalledSdk(sdk_token(name, identities[0]), identities[0])

    def has_here(self, sdk: InstalledSdk) -> bool:
        return bool(self._own_sdks.get(sdk.place) == sdk.identity)

    def probe(self, task: Task, probe: Probe) -> Result:
        """A probe runs here, unless it looks into an SDK or for a compiler that only a worker has."""
        members = self._largest_first()
        if (sdk := InstalledSdk.of(probe.params)) and not self.has_here(sdk):
            members = [each for each in members if each.sdk(sdk.place) == sdk.identity]
            first: EdgepipeError = TaskError(f"the worker with the {sdk.place} has left the cluster")
            skipped: tuple[type[EdgepipeError], ...] = (GoneError,)
        else:
            try:
                result: Result = call(task.function, probe)
                return result
            except InputError as error:
                if "toolchain" not in probe.params:
                    raise
                first, skipped = InputError(f"{error}\nNo worker can build it either."), (GoneError, InputError)
        for member in members:
            with contextlib.suppress(*skipped):
                return self._probe_on(member, task, probe)
        raise first

    def _probe_on(self, member: Member, task: Task, probe: Probe) -> Result:
        member.send(blobs_of(probe.inputs))
        texts = self._host.vault.texts_in(probe.params)
        reply: tuple[Result, dict[str, str]] = member.ask("probe", task, probe.values, probe.inputs, texts)
        result, texts = reply
        self._host.vault.adopt(texts)
        member.collect(result.blobs())
        return result

    def _largest_first(self) -> list[Member]:
        return sorted(self.members, key=lambda each: -each.offer.cores)

    def _named(self, address: Address) -> dict[Member, list[str]]:
        def is_it(url: str) -> bool:
            return url.startswith(ANY_PHONE) if address.url == ANY_PHONE else url == address.url

        return {each: urls for each in self.members if (urls := list(filter(is_it, each.offer.devices)))}

    def _matching(self, member: Member, match: Json) -> list[str]:
        """A device that is known to be another kind is left in peace."""
        return [url for url, facts in member.offer.devices.items() if facts is None or facts.matches(match)]

    def _no_device(self, address: Address) -> str:
        offered = some_of(url for each in self.members for url in each.offer.devices) or "none"
        return f"{address}: no worker has this device; they have {offered}. Attach it, or list it in a worker's file."

    def _probe_devices(self, urls_of: Callable[[Member], list[str]]) -> list[Listed]:
        def probe(member: Member) -> list[Listed]:
            urls = urls_of(member)
            try:
                listed: list[Listed] = member.ask("probe_devices", urls) if urls else []
            except GoneError as error:
                listed = [Listed(url, url, None, f"{url}: {error}") for url in urls]
            member.offer.devices.update({each.url: each.facts for each in listed})
            return listed

        return [each for listed in _each(probe, self.members) for each in listed]

    def _await_members(self) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        self._refresh()
        while not self._seen and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            self._refresh()
        if not self.members:
            raise TaskError(f"{self.endpoint} has no worker that this run can use; start `edgepipe worker` on a host")

    def _watch(self) -> None:
        while not self.lost.wait(_POLL_SECONDS):
            try:
                self._refresh()
            except Exception:  # whatever a client raises when its scheduler goes
                self.lost.set()
                for member in self.members:
                    member.gone.set()

    def _refresh(self) -> None:
        if self.client.status != "running":
            raise OSError
        present = self._ask_scheduler("ncores").keys()
        for member in self.members:
            if member.address not in present:
                member.gone.set()
                _log.warning("warning: the worker %s has left the cluster", member.offer.name)
        self.members = [each for each in self.members if not each.gone.is_set()]
        self._seen &= present
        if new := present - self._seen:
            self._seen |= new
            workers = self._ask_scheduler("identity", n_workers=-1)["workers"]
            joined = _each(lambda address: self._admit(address, workers[address]["resources"]), new & workers.keys())
            members = [*self.members, *filter(None, joined)]
            self.members = sorted(members, key=lambda each: (each.offer.name, each.address))

    def _ask_scheduler(self, method: str, **arguments: object) -> Any:
        """One that is frozen keeps its connections open."""
        try:
            question = getattr(self.client.scheduler, method)
            return self.client.sync(question, callback_timeout=_SCHEDULER_SECONDS, **arguments)
        except TimeoutError:
            raise TaskError(f"the scheduler at {self.endpoint} does not answer") from None

    def _admit(self, address: str, resources: dict[str, float]) -> Member | None:
        try:
            if edition() not in resources:
                theirs = next((each for each in resources if each.startswith("edgepipe ")), "no `edgepipe worker`")
                raise InputError(f"it is {theirs}, and this is {edition()}. Install the same version on both.")
            return Member(self.client, address, self.run, self._host)
        except EdgepipeError as error:
            self.refused.append(f"refused the worker at {address}: {error}")
            _log.warning("warning: %s", self.refused[-1])
            return None
