"""A device and its toolchain as Makefile text that names nothing of this machine."""

import os
import re
from dataclasses import dataclass

from edgepipe.devices.platforms import Platform
from edgepipe.manifest.devices import ANY_PHONE, LOCAL, Device, Toolchain
from edgepipe.manifest.nodes import Items, Node, Text, follow
from edgepipe.manifest.variables import VARIABLE, Variables
from edgepipe.toolchains.compilers import Compiler
from edgepipe.toolchains.makefile import make_text, recipe

_HOST_PATH = re.compile(r"(^|[=,@\"']|^-[A-Za-z]+)[/~]")
_DEVICE_PATH = re.compile(r"-Wl,(-rpath|--dynamic-linker)[=,][^,]*")


def written_at(node: Node, *keys: str) -> Node:
    trail = follow(node, keys)
    return trail[-1][2] if len(trail) == len(keys) else None


@dataclass(frozen=True)
class PortableCompiler:
    cxx: str | None  # None for the NDK's
    target_flags: str  # as Makefile text
    needs_sysroot: bool
    cflags: list[str]
    ldflags: list[str]
    notes: list[str]


def portable_compiler(compiler: Compiler, toolchain: Toolchain, variables: Variables, device: Node) -> PortableCompiler:
    name, sysroot, notes = os.path.basename(compiler.cxx), toolchain.sysroot, []
    target_flags = recipe(compiler.target_flags)
    if name != compiler.cxx and not compiler.is_ndk:
        notes.append(f"put {name} on PATH, or give its path as `make CXX=PATH`")
    if sysroot:
        parts = (flag.split(str(sysroot), 1) for flag in compiler.target_flags)
        target_flags = " ".join(f"{before}$(call quote,$(SYSROOT){after})" for before, after in parts)
        notes.append("the device's sysroot is not in the project; give it as `make SYSROOT=FOLDER`")
    cflags = _portable_flags(compiler.cflags, written_at(device, "toolchain", "cflags"), "CXXFLAGS", variables, notes)
    ldflags = _portable_flags(compiler.ldflags, written_at(device, "toolchain", "ldflags"), "LDFLAGS", variables, notes)
    return PortableCompiler(None if compiler.is_ndk else name, target_flags, bool(sysroot), cflags, ldflags, notes)


def _portable_flags(flags: list[str], stated: Node, variable: str, variables: Variables, notes: list[str]) -> list[str]:
    """A flag goes with the words that follow it, as in `-include FILE`."""
    groups: list[list[str]] = [[]]
    for flag in flags:
        groups.append([flag]) if flag.startswith(("-", "@")) else groups[-1].append(flag)

    # A value may be too short for `redact` to know it.
    by_name = {
        str(each): each.written
        for each in (stated if isinstance(stated, Items) else ())
        if isinstance(each, Text) and any(os.environ.get(match[2]) for match in VARIABLE.finditer(each.written))
    }

    def hidden(word: str) -> str:
        return variables.redact(by_name.get(word, word))

    def is_private(word: str) -> bool:
        return hidden(word) != word or bool(_HOST_PATH.search(word) and not _DEVICE_PATH.fullmatch(word))

    private = [group for group in groups if any(map(is_private, group))]
    if private:
        shown = ", ".join(re.split(r"[=,/~$]", hidden(group[0]))[0] + "…" for group in private)
        notes.append(f"flags with a path or a variable of this machine are left out ({shown}); give them as {variable}")
    return [word for group in groups if group not in private for word in group]


@dataclass(frozen=True)
class PortableDevice:
    transport: str  # local, ssh or adb
    url: str  # as Makefile text, and so is the folder
    folder: str
    variables: list[str]  # the Makefile keeps each as GIVEN_NAME, since it may use that name itself
    notes: list[str]


def _with_variables(written: str) -> str:
    """What came from the environment does so again."""
    parts, end = [], 0
    for match in VARIABLE.finditer(written):
        escaped, name, default = match.groups()
        given = f"$(GIVEN_{name})"
        # The last argument may hold commas and, between braces, any parenthesis.
        otherwise = make_text(default) if default is not None else f"$(error the variable {name} is not set)"
        parts.append(make_text(written[end : match.start()]))
        parts.append(make_text(match[0][1:]) if escaped else f"${{if {given},{given},{otherwise}}}")
        end = match.end()
    return "".join([*parts, make_text(written[end:])])


def portable_device(device: Device, platform: Platform, name: str, node: Node) -> PortableDevice:
    """From the manifest's `node`, as it was written."""
    stated = node if isinstance(node, Text) else written_at(node, "url"), written_at(node, "folder")
    defaults = device.url, "/data/local/tmp" if platform.os == "android" else "."
    url, base = (
        each.written if isinstance(each, Text) else other for each, other in zip(stated, defaults, strict=True)
    )
    variables = sorted({match[2] for text in (url, base) for match in VARIABLE.finditer(text)})
    remedies = {
        "ssh_config": "give it as `make SSH='ssh -F FILE'`",
        "password": "ssh will ask for it",
        "server": "give it as `make ADB='adb -H HOST -P PORT'`",
    }
    notes = [
        f"the device's {key} is not in the project; {how}" for key, how in remedies.items() if getattr(device, key)
    ]
    if device.url == LOCAL:
        return PortableDevice(LOCAL, "", "", [], notes)
    folder = _with_variables(f"{base.rstrip('/')}/{name}")
    if device.match and device.url == ANY_PHONE and platform.os != "android":
        url, notes = "", [*notes, "name one board of the pool, as `make DEVICE=USER@HOST`"]
    scheme = device.url.partition("://")[0] if url else "ssh"
    if scheme not in ("ssh", "adb"):  # its variable is not set
        scheme = "adb" if platform.os == "android" else "ssh"
    return PortableDevice(scheme, _with_variables(url), folder, variables, notes)
