"""A device's probe, and its runner for each runtime."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass

from edgepipe.devices.platforms import platform_key
from edgepipe.devices.transport import Address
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

    def task(
        self, task_id: str, function: str, inputs: dict[str, Output], values: dict[str, Value], needs: Needs
    ) -> Task:
        """A task that runs on the device."""
        assert self.device.probe
        if self.bundle:
            inputs = inputs | {part: Output(self.bundle, part) for part in PARTS}
            values = values | {"runner": Value(self.bundle), "device": Value(self.device.probe, "identity")}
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
    address = builder.vault.conceal(json.dumps(dataclasses.asdict(address_from(name, device))))
    tasks = DeviceTasks(name, device, address, None)
    if device.target and not (reached or tasks.is_local):
        return tasks
    # An unset variable in `toolchain` matters only if the runner turns out to be native.
    keys = [("devices", name, key) for key in Device.model_fields if key != "toolchain"]
    short_form = [each.keys for each in builder.loaded.variables.unset if each.keys == ("devices", name)]
    probe = Task(
        f"probe device {name}",
        "edgepipe.devices.connect:probe_device",
        Kind.PROBE,
        {"address": address, "target": _target(device)},
        after=builder.guard(*keys, *short_form, optional=device.optional),
        needs=Needs(cores=0, device=None if tasks.is_local else address),
        in_plans=tasks.is_local or not device.target,
    )
    return dataclasses.replace(tasks, probe=builder.add(probe))


def plan_soc(builder: Builder, device: DeviceTasks) -> Value:
    stated = device.settings.target and device.settings.target.soc
    values = {"platform": Value(device.probe, "platform")} if device.probe and not stated else {}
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
    sharing: dict[tuple[str, str], list[Variant]] = {}
    for each in variants:
        if not each.impossible:
            sharing.setdefault((each.device, each.label), []).append(each)
    return {key: _plan_runner(builder, devices[key[0]], group, recheck) for key, group in sharing.items()}


def _plan_runner(builder: Builder, device: DeviceTasks, variants: list[Variant], recheck: bool) -> RunnerTasks:
    label, runtime = variants[0].label, variants[0].runtime
    is_native = (device.settings.runner or (NATIVE if device.settings.toolchain else None)) == NATIVE
    own_python = device.is_local and not is_native and runtime_named(runtime).adapter is not None
    if sdk := plan_sdk(builder, label, runtime):
        runner = RunnerTasks(device, runtime, _plan_vendor_bundle(builder, device, variants, sdk), sdk=sdk)
    else:
        runner = RunnerTasks(device, runtime, None if own_python else _plan_bundle(builder, device, label, runtime))
    if device.probe is None or (own_python and not recheck):
        return runner
    values = {"platform": Value(device.probe, "platform")}
    check = runner.task(f"start {device.name}/{label}", "jobs:check_runner", {}, values, Needs())
    if recheck:
        check = dataclasses.replace(check, params=check.params | {"examine": True}, cache=False)
    return dataclasses.replace(runner, check=builder.add(check))


def _plan_vendor_bundle(builder: Builder, device: DeviceTasks, variants: list[Variant], sdk: InstalledSdk) -> str:
    first, runtime = variants[0], runtime_named(variants[0].runtime)
    assert runtime.vendor_runner
    # All of the label's, so that --only changes neither what is sent nor any key.
    named = runtime.backends(builder.manifest.runtimes[first.label].backend)
    backends = sorted(filter(None, set(map(runtime.backend_named, named))))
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


def _plan_bundle(builder: Builder, device: DeviceTasks, label: str, runtime: str) -> str:
    settings, vault = device.settings, builder.vault
    task = Task(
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
    return builder.add(task)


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
