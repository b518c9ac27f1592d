"""Chooses a device's runner once its platform is known, and returns the tasks that make it."""

import dataclasses
import json

from edgepipe.devices.platforms import Platform
from edgepipe.engine.context import Probe
from edgepipe.engine.keys import tool_version
from edgepipe.engine.result import Result
from edgepipe.engine.task import Json, Kind, Needs, Output, Task, Value, distinct_id
from edgepipe.engine.tree import Tree, digest_of
from edgepipe.errors import InputError
from edgepipe.runtimes.registry import runtime_named
from edgepipe.sources.source import Source
from edgepipe.sources.tasks import fetch
from edgepipe.toolchains.compilers import find_compiler
from edgepipe.toolchains.elf import unmet
from edgepipe.toolchains.python import OLDEST_PYTHON, wheel_tag, why_no_python
from edgepipe.toolchains.releases import official_release

PYTHON, NATIVE, VENDOR = "python", "native", "vendor"
PARTS = ("program", "runtime", "support")
"""A runner's trees. They are apart so that a change to one sends none of the others again."""

_BUILD_CORES = 16


def choose_runner(probe: Probe) -> Result:
    params, chooser = probe.params, Chooser(probe)
    platform, lack = chooser.platform, why_no_python(chooser.platform)
    if "platform" in probe.values and not platform.glibc:
        lack = lack or "the wheels need glibc"
    kind = params["runner"] or (NATIVE if lack or chooser.stated_sdk or params["has_toolchain"] else PYTHON)
    runtime = runtime_named(params["runtime"])
    if runtime.adapter is None:
        kind = NATIVE
    elif runtime.sdk is None:
        if lack or params["runner"] == NATIVE:
            why = f", and {lack}" if lack else "; remove `runner: native`"
            raise InputError(f"{params['device']}: {runtime.name} has only a Python runner{why}")
        kind = PYTHON
    if kind == PYTHON and lack:
        raise InputError(f"{params['device']} cannot use the Python runner: {lack}. Set its `runner: native`.")
    inputs, values = chooser.python() if kind == PYTHON else chooser.native()
    summary = {"kind": kind, "device": params["device"], "platform": dataclasses.asdict(platform)}
    chooser.add(f"assemble {params['runtime']}", "choice:assemble", summary, inputs, values, kind=Kind.PROBE)
    return Result(then=tuple(chooser.tasks))


def assemble(probe: Probe) -> Result:
    demands = [*probe.values.get("program", []), *probe.values.get("sdk", {}).get("demands", [])]
    libraries = probe.values.get("sdk", {}).get("link", [])
    value = {"kind": probe.params["kind"], "demands": demands, "libraries": libraries}
    return bundled(probe.params["device"], Platform(**probe.params["platform"]), probe.inputs, value)


def bundled(device: str, platform: Platform, trees: dict[str, Tree], value: Json) -> Result:
    """A runner. `value` has its `kind`, its binaries' `demands`, and the names of its `libraries`."""
    if faults := list(unmet(value["demands"], platform)):
        raise InputError("\n".join(f"{device}: {fault}" for fault in faults))
    return Result({part: Tree(part, {}) for part in (*PARTS, "project")} | trees, value)


class Chooser:
    def __init__(self, probe: Probe) -> None:
        self._params, self._host = probe.params, probe.host
        self._runtime = runtime_named(probe.params["runtime"])
        self.platform = Platform(**(probe.params["target"] or probe.values["platform"]))
        keys = (self.platform.key, self.platform.os, "any")
        self.stated_sdk: Json = next(filter(None, map(probe.params["sdks"].get, keys)), None)
        self.tasks: list[Task] = []

    def add(
        self,
        title: str,
        function: str,
        params: Json,
        inputs: dict[str, Output] | None = None,
        values: dict[str, Value] | None = None,
        **more: Json,
    ) -> str:
        """Devices and labels that need the same thing share its task."""
        lasting = params | {"compiler version": None}  # so that after an upgrade, `plan` can say what changed
        task_id = distinct_id(f"{title} for {self.platform}", digest_of([lasting, repr(inputs), repr(values)]))
        function = f"{__package__}.{function}"
        self.tasks.append(Task(task_id, function, params=params, inputs=inputs or {}, values=values or {}, **more))
        return task_id

    def _wheel(self, requirement: str, python: str | None) -> Output:
        params = {"requirement": requirement, "platform": wheel_tag(self.platform), "python": python}
        waits = Needs(cores=0)
        return Output(self.add(f"download {requirement}", "python:get_wheel", params, needs=waits, keyed_on_code=False))

    def python(self) -> tuple[dict[str, Output], dict[str, Value]]:
        name, packages = self._runtime.name, (str(self._runtime.package), *self._runtime.also_imports)
        program = self.add(f"pack the {name} runner", "python:pack_harness", {"runtime": name})
        # The host's version, since that is the one that converts and quantizes.
        return {
            "program": Output(program),
            "runtime": self._wheel(
                " ".join(f"{each}=={tool_version(each)}" for each in packages), self.platform.python
            ),
            "support": self._wheel("numpy", self.platform.python),
        }, {}

    def compiler_params(self) -> Json:
        """Only what changes the binaries, so that devices of one kind share them."""
        vault = self._host.vault
        if unset := self._params["toolchain_unset"]:
            raise InputError(vault.reveal(unset))
        compiler = find_compiler(self.platform, json.loads(vault.reveal(self._params["toolchain"])))
        return {"platform": {"os": self.platform.os, "arch": self.platform.arch}, **compiler.as_params(self._host)}

    def sdk_files(self, stated: Json) -> tuple[dict[str, Output], dict[str, str], Json]:
        """The inputs, the `places` and the hints of a task in sdks.py. With no SDK stated, they are the release's."""
        vault, inputs, places = self._host.vault, {}, {}
        if stated:
            if stated["unset"]:
                raise InputError(vault.reveal(stated["unset"]))
            source = Source.reveal(stated["source"], vault)
            return {"sdk": self._fetch(source)}, {}, {"shown": vault.conceal(str(source))}
        for number, (released, path) in enumerate(official_release(self._runtime, self.platform)):
            if released:
                inputs[str(number)], places[str(number)] = self._fetch(released), path
            else:
                inputs[str(number)] = self._wheel(path, ".".join(map(str, OLDEST_PYTHON)))
        return inputs, places, {"shown": vault.conceal(f"{self._runtime.name}'s release")}

    def native(self) -> tuple[dict[str, Output], dict[str, Value]]:
        name, shared = self._runtime.name, self.compiler_params()
        inputs, places, shown = self.sdk_files(self.stated_sdk)
        if self.stated_sdk and self.stated_sdk["cmake"]:
            params, needs = shared | {"options": self.stated_sdk["cmake"]}, Needs(cores=_BUILD_CORES, memory_mb=2000)
            built = self.add(
                f"build {name}", "cmake:build_project", params, {"source": inputs["sdk"]}, hints=shown, needs=needs
            )
            inputs["built"] = Output(built)
        shared["runtime"] = name
        sdk = self.add(f"prepare the {name} SDK", "sdks:prepare_sdk", shared | {"places": places}, inputs, hints=shown)
        parts = {part: Output(sdk, part) for part in ("include", "lib")}
        project = Output(
            self.add(f"write the {name} Makefile", "makefile:generate", shared, parts, {"link": Value(sdk, "link")})
        )
        program = self.add(
            f"compile the {name} runner", "makefile:compile_runner", shared, {"project": project}, needs=Needs(cores=2)
        )
        trees = {"program": Output(program), "runtime": parts["lib"], "project": project, "aars": Output(sdk, "aars")}
        return trees, {"program": Value(program), "sdk": Value(sdk)}

    def _fetch(self, source: Source) -> Output:
        output, tasks = fetch(source, self._host.vault)
        self.tasks += tasks
        return output
