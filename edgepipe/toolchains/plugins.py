"""A label's `plugins` to one folder of libraries for one platform."""

import dataclasses
import json
import os
import posixpath
import re
from collections.abc import Iterable

from edgepipe.devices.platforms import Platform
from edgepipe.engine.context import HostContext, Probe
from edgepipe.engine.result import Made, Result
from edgepipe.engine.task import OUT, Json, Kind, Output, Value
from edgepipe.engine.tree import Blob, Tree
from edgepipe.errors import InputError, TaskError, some_of
from edgepipe.models.plugins import PLUGINS
from edgepipe.runtimes.registry import runtime_named
from edgepipe.toolchains.choice import Chooser
from edgepipe.toolchains.compilers import Compiler, run_build_tool
from edgepipe.toolchains.elf import read_binary, unmet

_LANGUAGES = {".c": ("c", "-std=gnu11"), **dict.fromkeys((".cc", ".cpp", ".cxx"), ("c++", "-std=gnu++17"))}
_LIBRARY = re.compile(r"(.+?)\.(so(\.[\d.]+)?|dylib)")
_ELF_SYSTEMS = ("linux", "android")


def choose_plugins(probe: Probe) -> Result:
    """Files of one name are one plugin. A build that fits the platform comes before its source."""
    chooser, found = Chooser(probe), _Found(probe)
    platform, device = chooser.platform, probe.params["device"]
    uses_ndk = (
        platform.os == "android" and json.loads(probe.host.vault.reveal(probe.params["toolchain"]))["prefix"] is None
    )
    wanted = f"{'Android' if uses_ndk else 'Linux'} {platform.arch}" if platform.os in _ELF_SYSTEMS else "macOS"
    inputs, values, members, demands = {}, {}, {}, []
    for name in sorted({*found.builds, *found.code}):
        builds = found.builds.get(name, [])
        fitting = {each.blob: each for each in builds if wanted in each.fits}
        if len(fitting) > 1:
            raise InputError(
                f"plugins: {some_of(each.member for each in fitting.values())} are each for {wanted}; name one"
            )
        if fitting:
            (build,) = fitting.values()
            inputs[name], members[name] = build.source, build.member
            demands += build.demands
        elif name in found.code and platform.os in _ELF_SYSTEMS:
            inputs[name] = _plan_compiling(probe, chooser, name, found.code[name])
            values[name] = Value(inputs[name].task)
        else:
            held = some_of(sorted({kind for each in builds for kind in each.fits}))
            remedy = "add a build of that name for it" + ", or its source" * (platform.os in _ELF_SYSTEMS)
            state = f"only for {held}" if held else "source, which is compiled only for Linux and Android"
            raise InputError(f"plugins: {device} needs {name} for {wanted}, and it is {state}; {remedy}")
    params = {"device": device, "platform": dataclasses.asdict(platform), "members": members, "demands": demands}
    chooser.add("gather the plugins", "plugins:gather", params, inputs, values, kind=Kind.PROBE)
    return Result(then=tuple(chooser.tasks))


@dataclasses.dataclass(frozen=True)
class _Build:
    source: Output
    member: str
    blob: Blob
    fits: list[str]  # platforms, as messages name them
    demands: list[Json]


class _Found:
    """What the sources hold, by each plugin's name."""

    def __init__(self, probe: Probe) -> None:
        self.builds: dict[str, list[_Build]] = {}
        self.code: dict[str, Output] = {}
        for key, tree in probe.inputs.items():
            source = Output(*probe.params["sources"][key])
            libraries = {
                name: match[1] for name in tree.files if (match := _LIBRARY.fullmatch(posixpath.basename(name)))
            }
            if _units(tree):
                name = _plugin_name(posixpath.splitext(tree.root)[0] if tree.is_file else tree.root)
                if self.code.setdefault(name, source) != source:
                    raise InputError(
                        f"plugins: two sources would each make {name}; put them in one folder, or rename one"
                    )
            elif not libraries:
                raise InputError(
                    f"plugins: {tree.root} is no plugin; name a shared library, a .c, .cc, .cpp or .cxx file, "
                    "or the folder that holds such files"
                )
            else:
                for member, stem in libraries.items():
                    self.builds.setdefault(_plugin_name(stem), []).append(_read(probe, key, source, member))


def _plugin_name(stem: str) -> str:
    """As an Android app must name a library."""
    return f"lib{re.sub(r'[^A-Za-z0-9_+-]', '_', stem.removeprefix('lib'))}.so"


def _read(probe: Probe, key: str, source: Output, member: str) -> _Build:
    blob = probe.inputs[key].files[member]
    if member.endswith(".dylib"):
        return _Build(source, member, blob, ["macOS"], [])
    if not (binary := read_binary(probe.path(key, member), posixpath.basename(member))):
        raise InputError(f"plugins: {member} is no shared library for Linux or Android; build it with -shared")
    systems = ["Android"] * (not binary.glibc) + ["Linux"] * (not binary.is_for_android)
    return _Build(source, member, blob, [f"{system} {binary.arch}" for system in systems], [binary.demands])


def _units(tree: Tree) -> list[str]:
    """Not those in sub-folders, where other builds leave theirs, nor the twins that macOS hides."""
    own = (name for name in tree.files if name.count("/") < 2 and not posixpath.basename(name).startswith("."))
    return sorted(name for name in own if posixpath.splitext(name)[1] in _LANGUAGES)


def _plan_compiling(probe: Probe, chooser: Chooser, name: str, source: Output) -> Output:
    runtime, inputs = runtime_named(probe.params["runtime"]), {"source": source}
    if runtime.sdk and runtime.sdk.header:
        # Headers are the same for every platform, so any SDK at hand spares a download.
        files, places, shown = chooser.sdk_files(chooser.stated_sdk or next(iter(probe.params["sdks"].values()), None))
        params = {"runtime": runtime.name, "places": places}
        headers = chooser.add(f"take the {runtime.name} headers", "sdks:take_headers", params, files, hints=shown)
        inputs["include"] = Output(headers, "include")
    params = chooser.compiler_params() | {"name": name}
    return Output(chooser.add(f"compile {name}", "plugins:compile_plugin", params, inputs))


def compile_plugin(context: HostContext) -> Made:
    compiler, name, platform = Compiler.of(context), context.params["name"], Platform(**context.params["platform"])
    tree, folder = context.inputs["source"], context.copy("source").parent
    flags = ["-O2", "-fPIC", *([] if tree.is_file else [f"-I./{tree.root}"])]
    # GCC would share a template's statics with an older build that a worker has loaded.
    flags += ["-fno-gnu-unique"] * (not compiler.is_ndk)
    if "include" in context.inputs:
        flags += ["-isystem", os.path.relpath(context.copy("include"), folder)]  # __FILE__ would keep a full path
    objects = {f"./{unit}": str(context.folder / f"{number}.o") for number, unit in enumerate(_units(tree))}

    def run(verb: str, arguments: Iterable[str]) -> None:
        run_build_tool(context, f"{verb} {name}", [compiler.cxx, *compiler.target_flags, *arguments], folder)

    for unit, made in objects.items():
        language = _LANGUAGES[posixpath.splitext(unit)[1]]
        try:
            run("compiling", ["-x", *language, *flags, *compiler.cflags, "-c", unit, "-o", made])
        except TaskError as error:
            remedy = f"\nTo give {tree.root} headers of its own, name their folder in `plugins`."
            raise TaskError(f"{error}{remedy * (tree.is_file and '#include' in str(error))}") from None
    target = context.folder / name
    run("linking", ["-shared", "-s", f"-Wl,-soname,{name}", *objects.values(), "-o", str(target), *compiler.ldflags])
    binary = read_binary(target, name)
    if not binary or binary.arch != platform.arch:
        raise InputError(f"the compiler did not build {name} for {platform}; correct `toolchain.prefix`")
    return Made({OUT: target}, binary.demands)


def gather(probe: Probe) -> Result:
    params = probe.params
    if faults := list(unmet([*params["demands"], *probe.values.values()], Platform(**params["platform"]))):
        raise InputError("\n".join(f"{params['device']}: the plugin {fault}" for fault in faults))
    files = {
        f"{PLUGINS}/{name}": tree.files[params["members"].get(name, tree.root)] for name, tree in probe.inputs.items()
    }
    return Result({OUT: Tree(PLUGINS, files)})
