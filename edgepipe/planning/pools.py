"""Spreads the variants of a pool over its devices."""

import dataclasses

from edgepipe.devices import pools
from edgepipe.engine.task import Kind, Task, Value
from edgepipe.manifest.variants import Variant
from edgepipe.planning.builder import Builder
from edgepipe.planning.devices import DeviceTasks, RunnerTasks, plan_bundles, plan_check


def plan_variant_runners(
    builder: Builder, devices: dict[str, DeviceTasks], chosen: list[Variant], spread: list[Variant]
) -> dict[str, RunnerTasks]:
    """By variant id. `spread` has those that --only leaves out too, so that it moves no variant to another device."""
    bundles, runners = plan_bundles(builder, devices, chosen), {}
    shares = {name: _plan_shares(builder, device, spread) for name, device in devices.items() if device.pool and spread}
    for variant in (each for each in chosen if not each.impossible):
        runner, name = bundles[variant.device, variant.label], f"{variant.device}/{variant.label}"
        if variant.device in shares:
            runner, name = _plan_member(builder, runner, variant.id, shares[variant.device]), variant.id
        runners[variant.id] = plan_check(builder, runner, name)
    return runners


def _plan_shares(builder: Builder, device: DeviceTasks, variants: list[Variant]) -> str:
    params = {
        "name": device.name,
        "pool": [builder.loaded.name, device.name],
        "variants": [each.id for each in variants if each.device == device.name and not each.impossible],
    }
    values = {"members": Value(str(device.pool), "members")}
    # In order, since each minds what the pools before it took, and must choose the same in every run.
    task = Task(
        f"share out {device.name}", f"{pools.__name__}:share_out", Kind.PROBE, params, values=values, in_order=True
    )
    return builder.add(task, notes=True)


def _plan_member(builder: Builder, runner: RunnerTasks, variant: str, shares: str) -> RunnerTasks:
    task = Task(
        f"choose the device for {variant}",
        f"{pools.__name__}:choose_member",
        Kind.PROBE,
        {"variant": variant},
        values={"members": Value(str(runner.device.pool), "members"), "devices": Value(shares, "devices")},
    )
    device = dataclasses.replace(runner.device, probe=builder.add(task, notes=True))
    return dataclasses.replace(runner, device=device)
