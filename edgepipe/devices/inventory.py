"""Probes devices outside of any run."""

import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from edgepipe.devices.facts import Facts
from edgepipe.devices.local import local_facts
from edgepipe.devices.transport import Address
from edgepipe.engine.task import Json
from edgepipe.errors import EdgepipeError
from edgepipe.manifest.devices import LOCAL


@dataclass(frozen=True)
class Listed:
    name: str
    url: str
    facts: Facts | None
    problem: str | None

    @classmethod
    def of(cls, name: str, url: str, facts: Json, problem: str | None) -> Self:
        return cls(name, url, Facts(**facts) if facts else None, problem)


def attached_devices() -> list[Address]:
    """This machine, and whatever adb knows. Without an adb to ask, there are no phones."""
    found = [Address("host", LOCAL)]
    with contextlib.suppress(EdgepipeError):
        found += [Address(url, url) for url in adb_devices(None)]
    return found


def adb_devices(server: str | None) -> list[str]:
    from edgepipe.devices.adb_server import AdbServer

    return [f"adb://{serial}" for serial in AdbServer(server).states()]


def probe_all(addresses: Iterable[Address]) -> list[Listed]:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(_probe, addresses))


def _probe(address: Address) -> Listed:
    if "${" in address.url + (address.password or "") + (address.server or ""):
        return Listed(address.name, address.url, None, f"{address}: one of its variables is not set")
    from edgepipe.devices.link import Link

    try:
        with contextlib.closing(Link(address)) as link:
            return Listed(address.name, address.url, local_facts() if address.url == LOCAL else link.probe(), None)
    except EdgepipeError as error:
        return Listed(address.name, address.url, None, str(error))
