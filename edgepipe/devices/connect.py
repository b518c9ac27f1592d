"""From a device's address to the device."""

import dataclasses
import json
from typing import TYPE_CHECKING

from edgepipe.devices.device import Device
from edgepipe.devices.facts import Facts
from edgepipe.devices.local import LocalDevice, local_facts
from edgepipe.devices.platforms import Platform
from edgepipe.devices.transport import Address
from edgepipe.engine.context import Host, HostContext, Probe
from edgepipe.engine.job import LostError
from edgepipe.engine.result import Result
from edgepipe.engine.task import Json
from edgepipe.errors import InputError
from edgepipe.manifest.devices import LOCAL

if TYPE_CHECKING:
    from edgepipe.devices.link import Link


def probe_device(probe: Probe) -> Result:
    host = probe.host
    address = Address(**json.loads(host.vault.reveal(probe.params["address"])))
    if address.url == LOCAL:
        facts = local_facts()
    else:
        facts = host.vault.lab.probe_device(address) if host.vault.lab else _link(host, address).probe()
    return Result(value=describe_device(host, address, facts, probe.params["target"]))


def describe_device(host: Host, address: Address, facts: Facts, target: Json) -> Json:
    if target and (differences := facts.differences(Platform(**target))):
        raise InputError(f"{address}: {'; '.join(differences)}. Correct its `target`, or remove that.")
    if target and facts.arch.startswith("x86") and target["arch"] != facts.arch:
        facts = dataclasses.replace(facts, emulated=True)  # it translates Arm code
    return {
        "facts": dataclasses.asdict(facts),
        "platform": dataclasses.asdict(facts.platform()),
        "seat": None if address.url == LOCAL else {"id": facts.id, "on_host": facts.id == local_facts().id},
        # What a later key may cover: a runner that started here once will do so again.
        "identity": {"id": facts.id, "system": facts.system, "folder": host.vault.conceal(address.folder or "")},
    }


def address_of(context: HostContext) -> Address:
    assert context.device
    return Address(**json.loads(context.device))


def open_device(context: HostContext) -> Device:
    if (address := address_of(context)).url == LOCAL:
        return LocalDevice(context)
    from edgepipe.devices.remote import RemoteDevice

    link = _link(context.host, address)
    # A pool's devices, and a worker's, were probed over another link.
    facts = link.facts or link.attempt(link.probe)
    if context.seat and facts.id != context.seat.id:
        raise LostError(f"{address}: another device has taken its place since the run began")
    return RemoteDevice(link, context)


def _link(host: Host, address: Address) -> "Link":
    from edgepipe.devices.link import Link

    return host.resources.get(address.text, lambda: Link(address))
