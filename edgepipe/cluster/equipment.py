"""What a worker's host has: cores, SDKs and devices. Their paths and credentials never leave it."""

import collections
import contextlib
import dataclasses
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from edgepipe import __version__
from edgepipe.devices.facts import Facts
from edgepipe.devices.inventory import Listed, adb_devices, probe_all
from edgepipe.devices.local import local_facts
from edgepipe.devices.transport import ACCESS, Address
from edgepipe.engine.capacity import usable_cores, usable_memory_mb
from edgepipe.engine.keys import code_digest, system, tool_version
from edgepipe.engine.task import Json
from edgepipe.errors import EdgepipeError, InputError
from edgepipe.manifest.devices import ANY_PHONE, LOCAL, Device, Sdks
from edgepipe.manifest.fields import Section, stands_for
from edgepipe.manifest.nodes import ManifestError, Problem, Table
from edgepipe.manifest.parser import parse_file
from edgepipe.manifest.validation import validate
from edgepipe.manifest.variables import Variables
from edgepipe.planning.devices import address_from
from edgepipe.runtimes.registry import runtime_named, runtime_names

CORES = "cores"
_REMEMBERED_BUILDS = 1000


def edition() -> str:
    """A Dask resource, since the scheduler can show that without running any code on the worker."""
    return f"edgepipe {__version__} ({code_digest()[:12]})"


def device_resource(url: str) -> str:
    return f"device {url}"


def sdk_token(name: str, identity: Json) -> str:
    """Each host reads it as the place of its own copy."""
    return f"{name} SDK {identity['version']}"


@dataclass(frozen=True)
class Offer:
    name: str
    host_id: str  # which it has as a device too
    system: tuple[str, str]
    cores: int
    memory_mb: float
    sdks: dict[str, Json]  # identities, by name
    devices: dict[str, Facts | None]  # by URL, as they last answered
    shares_to: str | None  # the shared cache that it uploads its own builds to
    built: set[str]  # keys of its latest builds, which a run that lost its scheduler may not have collected

    def resources(self) -> dict[str, float]:
        return {edition(): 1, CORES: self.cores} | {device_resource(url): 1 for url in self.devices}


class _HostFile(Section):
    devices: dict[str, Annotated[Device, stands_for("url")]] = {}  # noqa: RUF012
    sdks: dict[str, Sdks] = {}  # noqa: RUF012


class Equipment:
    def __init__(self, name: str, file: Path | None, cores: int | None, adb: bool) -> None:
        self.name, self.cores, self.variables = name, cores or usable_cores(), Variables()
        stated = _read(file, self.variables) if file else _HostFile()
        self._stated = [Address(ANY_PHONE, ANY_PHONE)] * adb
        self._stated += [address_from(*each) for each in stated.devices.items() if each[1].url != LOCAL]
        self._sdks = _find_sdks(stated)
        self._addresses: dict[str, Address] = {}
        self._facts: dict[str, Facts | None] = {}
        self.built: collections.deque[str] = collections.deque(maxlen=_REMEMBERED_BUILDS)

    def offer(self, shares_to: str | None = None) -> Offer:
        """Looks for phones and packages again, since both change while a worker runs."""
        tool_version.cache_clear()
        addresses = {}
        for stated in self._stated:
            with contextlib.suppress(EdgepipeError):  # without an adb to ask, there are no phones
                for url in adb_devices(stated.server) if stated.url == ANY_PHONE else [stated.url]:
                    addresses[url] = dataclasses.replace(stated, name=url, url=url)
        self._addresses, self._facts = addresses, {url: self._facts.get(url) for url in addresses}
        sdks = {name: identity for name, (_, identity) in self._sdks.items()}
        devices, built = dict(self._facts), set(self.built)
        host_id, memory_mb = local_facts().id, usable_memory_mb()
        return Offer(self.name, host_id, system(), self.cores, memory_mb, sdks, devices, shares_to, built)

    def sdk_places(self) -> dict[str, str]:
        return {sdk_token(name, identity): json.dumps(place) for name, (place, identity) in self._sdks.items()}

    def probe(self, urls: Iterable[str]) -> list[Listed]:
        listed = probe_all(filter(None, map(self._addresses.get, urls)))
        self._facts |= {each.url: each.facts for each in listed}
        redact = self.variables.redact
        return [dataclasses.replace(each, problem=each.problem and redact(each.problem)) for each in listed]

    def address(self, asked: Address, url: str) -> Address:
        """A manifest's name and limits, with this host's way to the device."""
        own = self._addresses.get(url) or Address(url, url)
        access = {key: getattr(own, key) for key in ACCESS}
        return dataclasses.replace(asked, url=url, folder=asked.folder or own.folder, **access)


def _read(file: Path, variables: Variables) -> _HostFile:
    problems: list[Problem] = []
    nodes = variables.expand_all(parse_file(file, problems))
    assert isinstance(nodes, Table)
    if variables.unset:
        raise InputError("\n".join(map(str, variables.unset)))
    stated, found = validate(_HostFile, nodes, nodes)
    if stated is None or problems:
        raise ManifestError([*problems, *(problem for _, problem in found)])
    return stated


def _find_sdks(stated: _HostFile) -> dict[str, tuple[Json, Json]]:
    """Installed ones. Any other is an input of the manifest, and travels as a model does."""
    vendors = {name: vendor for name in runtime_names() if (vendor := runtime_named(name).vendor_runner)}
    found = {}
    for runtime, vendor in vendors.items():
        with contextlib.suppress(InputError):
            found[runtime] = vendor.find(None, None)
        for name in stated.sdks.keys() - (set(runtime_names()) - {runtime}):
            if sdk := stated.sdks[name].get("any"):
                try:
                    found[name] = vendor.find(os.path.join(sdk.source.location, sdk.source.member), sdk.python)
                except InputError as error:
                    if name == runtime:  # a label may be another runtime's
                        raise InputError(f"{sdk.source}: {error}") from None
    return found
