"""A device's probe, and its runner for each runtime."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass

from edgepipe.devices.platforms import platform_key
from edgepipe.devices.transport import ACCESS, Address
from edgepipe.engine.task import Json, Kind, Needs, Output, Task, Value
from edgepipe.manifest.devices import LOCAL, Device, Toolchain
from edgepipe.manifest.nodes import Keys
from edgepipe.manifest.variants import Variant
from edgepipe.planning.builder import Builder
from edgepipe.planning.vendors import plan_option_files, plan_sdk
from edgepipe.runtimes.registry import runtime_named
from edgepipe.sources.source import Scheme
from edgepipe.toolchains.choice import NATIVE, PARTS
from edgepipe.toolchains.installed import InstalledSdk


@dataclass(frozen=True)
class DeviceTasks:
    name: str
    settings: Device
    address: str  # a vault token
    probe: str | None  # None where a stated target stands in for the device
    pool: str | None = None  # the probe of all its members

    @property
    def is_local(self) -> bool:
        return self.settings.url == LOCAL


@dataclass(frozen=True)
class RunnerTasks:
    device: DeviceTasks
    runtime: str
    bundle: str | None  # None for this very interpreter
    check: str | None = None
    sdk: InstalledSdk | None = None  # of a vendor's runner
    only_cpu: bool = True  # then, machines with the same CPU give the same answers

    def task(
        self, task_id: str, function: str, inputs: dict[str, Output], values: dict[str, Value], needs: Needs
    ) -> Task:
        """A task that runs on the device."""
        assert self.device.probe
        if self.bundle:
            inputs = inputs | {part: Output(self.bundle, part) for part in PARTS}
            values = values | {"runner": Value(self.bundle)}
        if self.bundle or not self.only_cpu:
            values = values | {"device": Value(self.device.probe, "identity")}
        if self.sdk and self.check:
            values = values | {"accepts": Value(self.check, "accepts")}
        tools = () if self.bundle else (str(runtime_named(self.runtime).package), "numpy")
        task = Task(
            task_id,
            f"edgepipe.measure.{function}",
            params={"runtime": self.runtime},
            inputs=inputs,
            values=values,
            after=(self.check,) if self.check else (),
            occupies=Value(self.device.probe, "seat"),
            needs=dataclasses.replace(needs, tools=tools, device=self.device.address),
        )
        return self.sdk.serve(task) if self.sdk else task


def address_from(name: str, device: Device) -> Address:
    return Address(name, **device.model_dump(include={field.name for field in dataclasses.fields(Address)}))


def plan_device(builder: Builder, name: str, device: Device, reached: bool = True) -> DeviceTasks:
    lab = builder.vault.lab if device.url != LOCAL else None
    address = address_from(name, device.model_copy(update=dict.fromkeys(ACCESS)) if lab else device)
    tasks = DeviceTasks(name, device, builder.vault.conceal(address.text), None)
    if device.target and not (reached or tasks.is_local):
        return tasks
    # An unset variable in `toolchain` matters only if the runner turns out to be native.
    keys = [("devices", name, key) for key in Device.model_fields if key not in ("toolchain", *(ACCESS if lab else ()))]
    short_form = [each.keys for each in builder.loaded.variables.unset if each.keys == ("devices", name)]
    after = builder.guard(*keys, *short_form, optional=device.optional)
    if lab and not (after or device.optional):
        lab.require_device(address, device.wanted)
    probe = Task(
        f"probe device {name}",
        "edgepipe.devices.pools:probe_pool" if device.wanted else "edgepipe.devices.connect:probe_device",
        Kind.PROBE,
        {"address": tasks.address, "target": _target(device), "match": device.wanted},
        after=after,
        needs=Needs(cores=0, device=None if tasks.is_local else tasks.address),
        in_plans=tasks.is_local or not device.target,
    )
    builder.add(probe, notes=bool(device.wanted))
    return dataclasses.replace(tasks, probe=probe.id, pool=probe.id if device.wanted else None)


def plan_soc(builder: Builder, device: DeviceTasks) -> Value:
    stated, probe = device.settings.target and device.settings.target.soc, device.pool or device.probe
    values = {"platform": Value(probe, "platform")} if probe and not stated else {}
    task = Task(
        f"identify the SoC of {device.name}",
        "edgepipe.devices.socs:identify",
        Kind.PROBE,
        {"stated": stated},
        values=values,
    )
    return Value(builder.add(task))


def plan_runners(
    builder: Builder, devices: dict[str, DeviceTasks], variants: Iterable[Variant], recheck: bool = False
) -> dict[tuple[str, str], RunnerTasks]:
    """One for each device and label. With `recheck`, each is started although it has been before."""
    bundles = plan_bundles(builder, devices, variants)
    return {key: plan_check(builder, runner, "/".join(key), recheck) for key, runner in bundles.items()}


def plan_bundles(
    builder: Builder, devices: dict[str, DeviceTasks], variants: Iterable[Variant]
) -> dict[tuple[str, str], RunnerTasks]:
    """Runners that nothing starts yet."""
    sharing: dict[tuple[str, str], list[Variant]] = {}
    for each in variants:
        if not each.impossible:
            sharing.setdefault((each.device, each.label), []).append(each)
    return {key: _plan_runner(builder, devices[key[0]], group) for key, group in sharing.items()}


def _plan_runner(builder: Builder, device: DeviceTasks, variants: list[Variant]) -> RunnerTasks:
    label, runtime = variants[0].label, variants[0].runtime
    if sdk := plan_sdk(builder, label, runtime):
        return RunnerTasks(device, runtime, _plan_vendor_bundle(builder, device, variants, sdk), sdk=sdk)
    is_native = (device.settings.runner or (NATIVE if device.settings.toolchain else None)) == NATIVE
    if device.is_local and not is_native and runtime_named(runtime).adapter is not None:
        only_cpu = _backends(builder, variants[0]) == [runtime_named(runtime).backend_named("cpu")]
        return RunnerTasks(device, runtime, None, only_cpu=only_cpu)
    return RunnerTasks(device, runtime, builder.add(choice_of_runner(builder, device, label, runtime)))


def plan_check(builder: Builder, runner: RunnerTasks, name: str, recheck: bool = False) -> RunnerTasks:
    if runner.device.probe is None or not (runner.bundle or recheck):
        return runner
    values = {"platform": Value(runner.device.probe, "platform")}
    check = runner.task(f"start {name}", "jobs:check_runner", {}, values, Needs())
    if recheck:
        check = dataclasses.replace(check, params=check.params | {"examine": True}, cache=False)
    return dataclasses.replace(runner, check=builder.add(check))


def _backends(builder: Builder, variant: Variant) -> list[str]:
    """All of its label's, so that --only changes neither what is sent nor any key."""
    runtime = runtime_named(variant.runtime)
    named = runtime.backends(builder.manifest.runtimes[variant.label].backend)
    return sorted(filter(None, set(map(runtime.backend_named, named))))


def _plan_vendor_bundle(builder: Builder, device: DeviceTasks, variants: list[Variant], sdk: InstalledSdk) -> str:
    first, runtime = variants[0], runtime_named(variants[0].runtime)
    assert runtime.vendor_runner
    backends = _backends(builder, first)
    task = Task(
        f"choose the runner for {device.name}/{first.label}",
        runtime.vendor_runner.bundle,
        Kind.PROBE,
        {"device": device.name, "target": _target(device.settings), "backends": backends, "options": first.options},
        inputs=plan_option_files(builder, first),
        values={"soc": plan_soc(builder, device)}
        | ({"platform": Value(device.probe, "platform")} if device.probe else {}),
        after=builder.guard(("devices", device.name, "target")),
    )
    return builder.add(sdk.serve(task))


def choice_of_runner(builder: Builder, device: DeviceTasks, label: str, runtime: str) -> Task:
    settings, vault = device.settings, builder.vault
    return Task(
        f"choose the runner for {device.name}/{label}",
        "edgepipe.toolchains.choice:choose_runner",
        Kind.PROBE,
        {
            "device": device.name,
            "runtime": runtime,
            "runner": settings.runner,
            "target": _target(settings),
            "has_toolchain": settings.toolchain is not None,
            "toolchain": vault.conceal((settings.toolchain or Toolchain()).model_dump_json()),
            "toolchain_unset": _unset(builder, ("devices", device.name, "toolchain")),
            "sdks": _sdks(builder, label if label in builder.manifest.sdks else runtime),
        },
        values={"platform": Value(device.probe, "platform")} if device.probe and not settings.target else {},
        # Nothing is built for an optional device that is absent.
        after=(device.probe,)
        if device.probe and settings.optional
        else builder.guard(("devices", device.name, "target")),
    )


def _sdks(builder: Builder, name: str) -> Json:
    """Only the one for the device's platform is ever fetched."""
    found = {}
    for platform, sdk in builder.manifest.sdks.get(name, {}).items():
        if sdk.source.scheme is Scheme.STEP:
            builder.steps_read.append(sdk.source.location.partition("/")[0])
        found[platform_key(platform)] = {
            "source": sdk.source.conceal(builder.vault),
            "cmake": None if sdk.cmake is None else builder.vault.conceal(json.dumps(sdk.cmake)),
            "unset": _unset(builder, ("sdks", name) if platform == "any" else ("sdks", name, platform)),
        }
    return found


def _unset(builder: Builder, keys: Keys) -> str | None:
    messages = [str(each) for each in builder.loaded.variables.unset_under(keys)]
    return builder.vault.conceal("\n".join(messages)) if messages else None


def _target(device: Device) -> Json:
    return dataclasses.asdict(device.target.platform()) if device.target else None
