"""From a device's URL to the device."""

import dataclasses

from edgepipe.devices.device import Device
from edgepipe.devices.local import LocalDevice, local_facts
from edgepipe.engine.context import Context, Probe
from edgepipe.engine.result import Result
from edgepipe.errors import UnavailableError

LOCAL = "local"


def probe_device(probe: Probe) -> Result:
    url = probe.host.vault.reveal(probe.params["url"])
    if url != LOCAL:
        raise UnavailableError(
            f"{probe.params['name']}: this version runs models on the local device only, not over "
            f"{url.partition('://')[0]}. Mark the device `optional: true`, or leave it out with --only."
        )
    return Result(value=dataclasses.asdict(local_facts()))


def open_device(context: Context) -> Device:
    assert context.device == LOCAL, "a task reaches a device only after its probe has passed"
    return LocalDevice(context)
