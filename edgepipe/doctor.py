"""Checks tools, SDKs and devices, and gives each problem its remedy."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgepipe.devices.inventory import Listed, attached_devices, probe_all
from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.keys import tool_version
from edgepipe.engine.observer import Observer
from edgepipe.engine.result import Outcome
from edgepipe.engine.session import open_session
from edgepipe.engine.vault import Vault
from edgepipe.errors import EdgepipeError, UnavailableError
from edgepipe.manifest.load import Loaded, load_manifest
from edgepipe.planning.builder import Builder
from edgepipe.planning.devices import plan_device, plan_runners
from edgepipe.planning.plan import Planner
from edgepipe.planning.steps import plan_steps
from edgepipe.runtimes.registry import runtime_named, runtime_names
from edgepipe.toolchains.compilers import installed_ndk

_LOW_DISK_MB = 500
_TOOLS = {
    "ssh": "ssh:// devices",
    "make": "the native runner",
    "aarch64-linux-gnu-g++": "the native runner on arm64 Linux",
    "arm-linux-gnueabihf-g++": "the native runner on armhf Linux",
    "cmake": "SDKs from source",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    state: Literal["ok", "note", "problem"]
    message: str


def examine(path: Path | None, settings: Sequence[str], observer: Observer) -> list[Finding]:
    if path is None:
        return [
            *_host(),
            *_tools(),
            *_sdks(),
            *(_device(each, optional=False) for each in probe_all(attached_devices())),
        ]
    loaded = load_manifest(path, settings)
    runners = list(_runners(loaded, observer))
    told = {each.message for each in runners}
    return [*_host(), *(each for each in _files(loaded) if each.message not in told), *runners]


def _host() -> Iterator[Finding]:
    for runtime in map(runtime_named, runtime_names()):
        if not runtime.package:
            continue
        if (version := tool_version(runtime.package)) != "not installed":
            yield Finding(runtime.package, "ok", version)
        elif runtime.is_extra:
            yield Finding(runtime.package, "note", f"{version}; install edgepipe's `{runtime.name}` extra to use it")
        else:
            yield Finding(runtime.package, "problem", f"{version}; reinstall edgepipe")
    try:
        free_mb = shutil.disk_usage(Cache().root).free // 10**6
    except EdgepipeError as error:
        yield Finding("cache", "problem", str(error))
    else:
        remedy = "; run `edgepipe cache prune`, or set EDGEPIPE_CACHE to a larger disk" * (free_mb < _LOW_DISK_MB)
        yield Finding("cache", "problem" if remedy else "ok", f"{free_mb:,} MB free{remedy}")


def _tools() -> Iterator[Finding]:
    found = {tool: (shutil.which(tool), f"install it for {use}") for tool, use in _TOOLS.items()}
    found["Android NDK"] = (installed_ndk(), "set ANDROID_NDK_HOME to it for Android devices")
    for tool, (path, remedy) in found.items():
        yield Finding(tool, "ok", path) if path else Finding(tool, "note", f"not found; {remedy}")


def _sdks() -> Iterator[Finding]:
    for name in runtime_names():
        if vendor := runtime_named(name).vendor_runner:
            try:
                yield Finding(f"{name} SDK", "ok", vendor.find(None, None)[1]["version"])
            except EdgepipeError as error:
                yield Finding(f"{name} SDK", "note", str(error))


def _device(device: Listed, optional: bool) -> Finding:
    if device.facts is None:
        return Finding(device.name, "note" if optional else "problem", str(device.problem))
    free_mb = device.facts.free_mb
    if free_mb is not None and free_mb < _LOW_DISK_MB:
        return Finding(device.name, "note", f"only {free_mb} MB are free; free some space, or set its `folder`")
    return Finding(device.name, "ok", device.facts.summary())


def _files(loaded: Loaded) -> Iterator[Finding]:
    try:
        Planner(loaded, Vault(), measures=True)
    except EdgepipeError as error:
        yield Finding("files", "problem", str(error))


def _runners(loaded: Loaded, observer: Observer) -> Iterator[Finding]:
    """Builds each runner and starts it on its device, which is the only proof that it works there."""
    builder = Builder(loaded, Vault())
    devices = {name: plan_device(builder, name, device) for name, device in loaded.manifest.devices.items()}
    runners = plan_runners(builder, devices, loaded.variants, recheck=True)
    plan_steps(builder, everything=False)
    with open_session(Cache(), builder.vault, f"doctor {loaded.path.resolve()}") as session:
        outcomes = session.run(builder.tasks.values(), observer, Capacity()).outcomes

    def problem(outcome: Outcome) -> str | None:
        return loaded.variables.redact(str(outcome.error)) if outcome.error else None

    for name, device in devices.items():
        probe = outcomes[str(device.probe)]
        listed = Listed.of(name, "", probe.result.value and probe.result.value["facts"], problem(probe))
        yield _device(listed, device.settings.optional and isinstance(probe.error, UnavailableError))
    for (name, label), runner in runners.items():
        check, bundle = outcomes[str(runner.check)], outcomes.get(str(runner.bundle))
        cause = bundle if bundle and bundle.error else check
        if check.succeeded:
            kind = bundle.result.value["kind"] if bundle else "python"
            version = check.result.value["runtime_version"]
            yield Finding(f"{name}/{label}", "ok", f"the {kind} runner starts, with {runner.runtime} {version}")
            for subject, state, message in check.result.value.get("findings", ()):
                yield Finding(f"{name}/{label}/{subject}", state, loaded.variables.redact(message))
        elif cause.error is not outcomes[str(runner.device.probe)].error:  # the device has its own finding
            yield Finding(f"{name}/{label}", "problem", str(problem(cause)))
