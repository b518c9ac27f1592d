"""From a device's address to the device."""

import dataclasses
import json
from typing import TYPE_CHECKING

from edgepipe.devices.device import Device
from edgepipe.devices.local import LocalDevice, local_facts
from edgepipe.devices.platforms import Platform
from edgepipe.devices.transport import Address
from edgepipe.engine.context import Host, HostContext, Probe
from edgepipe.engine.result import Result
from edgepipe.errors import InputError
from edgepipe.manifest.devices import LOCAL

if TYPE_CHECKING:
    from edgepipe.devices.link import Link


def probe_device(probe: Probe) -> Result:
    text = probe.host.vault.reveal(probe.params["address"])
    address = Address(**json.loads(text))
    facts = local_facts() if address.url == LOCAL else _link(probe.host, text).probe()
    if (target := probe.params["target"]) and (differences := facts.differences(Platform(**target))):
        raise InputError(f"{address}: {'; '.join(differences)}. Correct its `target`, or remove that.")
    if target and facts.arch.startswith("x86") and target["arch"] != facts.arch:
        facts = dataclasses.replace(facts, emulated=True)  # it translates Arm code
    seat = None if address.url == LOCAL else {"id": facts.id, "on_host": facts.id == local_facts().id}
    # What a later key may cover: a runner that started here once will do so again.
    identity = {"id": facts.id, "system": facts.system, "folder": probe.host.vault.conceal(address.folder or "")}
    return Result(
        value={
            "facts": dataclasses.asdict(facts),
            "platform": dataclasses.asdict(facts.platform()),
            "seat": seat,
            "identity": identity if seat else None,
        }
    )


def address_of(context: HostContext) -> Address:
    assert context.device
    return Address(**json.loads(context.device))


def open_device(context: HostContext) -> Device:
    if address_of(context).url == LOCAL:
        return LocalDevice(context)
    from edgepipe.devices.remote import RemoteDevice

    return RemoteDevice(_link(context.host, str(context.device)), context)


def _link(host: Host, address: str) -> "Link":
    from edgepipe.devices.link import Link

    return host.resources.get(address, lambda: Link(Address(**json.loads(address))))
