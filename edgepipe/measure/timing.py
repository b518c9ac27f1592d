"""Times a model in one fresh process."""

import dataclasses
import time

from edgepipe.devices.conditions import Conditions, read_conditions, was_throttled
from edgepipe.devices.device import Device
from edgepipe.engine.children import python_module
from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import Json
from edgepipe.errors import TaskError
from edgepipe.measure.jobs import Finished, Runner

_MAX_TIMED_RUNS = 10_000  # unless min_runs asks for more; keeps a model of microseconds from filling the results
_POLL_SECONDS = 1


def time_model(context: HostContext) -> Made:
    if not context.values["configured"]["timed"]:
        return Made()
    runner, protocol = Runner(context), context.params["protocol"] | {"max_runs": _MAX_TIMED_RUNS}

    def measure() -> tuple[Finished, Json]:
        runner.push()  # first, since an upload warms a phone too
        before, waited = _cool_down(context, runner.device, protocol["cool_below_c"], protocol["cool_seconds"])
        finished = runner.run(timing=protocol)
        after = read_conditions(runner.device.ask)
        conditions: Json = {"before": dataclasses.asdict(before), "after": dataclasses.asdict(after)}
        conditions["still_hot"] = _is_hot(before, protocol["cool_below_c"])
        return finished, conditions | {"cooled_seconds": waited, "throttled": was_throttled(before, after)}

    finished, conditions = runner.device.attempt(measure)
    with context.using_host():
        _recheck(context, finished)
    return Made(value=finished.report | {"conditions": conditions})


def _is_hot(conditions: Conditions, limit_c: float) -> bool:
    return conditions.temperature_c is not None and conditions.temperature_c > limit_c


def _cool_down(context: HostContext, device: Device, limit_c: float, seconds: float) -> tuple[Conditions, float]:
    started, waited = time.monotonic(), 0.0
    while True:
        now = read_conditions(device.ask)
        if waited >= seconds or not (now.throttled or _is_hot(now, limit_c)):
            return now, round(waited, 1)
        context.progress("waiting for the device to cool")
        time.sleep(_POLL_SECONDS)
        waited = time.monotonic() - started


def _recheck(context: HostContext, finished: Finished) -> None:
    """Nearly always the bytes are the same, and no numpy is needed to see it."""
    timed, checked = finished.outputs.read_bytes(), context.path("checked")
    with open(checked, "rb") as file:
        if timed and file.read(len(timed)) == timed:
            return
    changed = context.folder / "changed.txt"
    arguments = map(str, (finished.outputs, checked, changed))
    context.run("comparing the outputs", [*python_module(f"{__package__}.recheck"), *arguments])
    if names := changed.read_text(encoding="utf-8"):
        raise TaskError(
            f"while it was timed, the model gave another {names} than when it was checked; "
            "it keeps state or draws random numbers, so its latency proves nothing"
        )
