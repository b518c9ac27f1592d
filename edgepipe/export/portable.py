"""A device and its toolchain as Makefile text that names nothing of this machine."""

import os
import re
from dataclasses import dataclass

from edgepipe.devices.platforms import Platform
from edgepipe.manifest.devices import ANY_PHONE, LOCAL, Device, Toolchain
from edgepipe.manifest.variables import Variables
from edgepipe.toolchains.compilers import Compiler
from edgepipe.toolchains.makefile import make_text, recipe

_VARIABLE = re.compile(r"(\$\{\w+\})")
_HOST_PATH = re.compile(r"(^|[=,@\"']|^-[A-Za-z]+)[/~]")
_DEVICE_PATH = re.compile(r"-Wl,(-rpath|--dynamic-linker)[=,][^,]*")


@dataclass(frozen=True)
class PortableCompiler:
    cxx: str | None  # None for the NDK's
    target_flags: str  # as Makefile text
    needs_sysroot: bool
    cflags: list[str]
    ldflags: list[str]
    notes: list[str]


def portable_compiler(compiler: Compiler, toolchain: Toolchain, variables: Variables) -> PortableCompiler:
    name, sysroot, notes = os.path.basename(compiler.cxx), toolchain.sysroot, []
    target_flags = recipe(compiler.target_flags)
    if name != compiler.cxx and not compiler.is_ndk:
        notes.append(f"put {name} on PATH, or give its path as `make CXX=PATH`")
    if sysroot:
        parts = (flag.split(str(sysroot), 1) for flag in compiler.target_flags)
        target_flags = " ".join(f"{before}$(call quote,$(SYSROOT){after})" for before, after in parts)
        notes.append("the device's sysroot is not in the project; give it as `make SYSROOT=FOLDER`")
    cflags = _portable_flags(compiler.cflags, "CXXFLAGS", variables, notes)
    ldflags = _portable_flags(compiler.ldflags, "LDFLAGS", variables, notes)
    return PortableCompiler(None if compiler.is_ndk else name, target_flags, bool(sysroot), cflags, ldflags, notes)


def _portable_flags(flags: list[str], variable: str, variables: Variables, notes: list[str]) -> list[str]:
    """A flag goes with the words that follow it, as in `-include FILE`."""
    groups: list[list[str]] = [[]]
    for flag in flags:
        groups.append([flag]) if flag.startswith(("-", "@")) else groups[-1].append(flag)

    def is_private(word: str) -> bool:
        return variables.redact(word) != word or bool(_HOST_PATH.search(word) and not _DEVICE_PATH.fullmatch(word))

    private = [group for group in groups if any(map(is_private, group))]
    if private:
        shown = ", ".join(re.split(r"[=,/~$]", variables.redact(group[0]))[0] + "…" for group in private)
        notes.append(f"flags with a path or a variable of this machine are left out ({shown}); give them as {variable}")
    return [word for group in groups if group not in private for word in group]


@dataclass(frozen=True)
class PortableDevice:
    transport: str  # local, ssh or adb
    url: str  # as Makefile text, and so is the folder
    folder: str
    notes: list[str]


def portable_device(device: Device, platform: Platform, name: str, variables: Variables) -> PortableDevice:
    def with_variables(text: str) -> str:
        """What came from the environment does so again."""
        parts = _VARIABLE.split(variables.redact(text))
        return "".join(part if position % 2 else make_text(part) for position, part in enumerate(parts))

    # A shell starts in the home folder, and would not expand a quoted ~.
    base = re.sub(r"^~(/|$)", "", device.folder or "") or ("/data/local/tmp" if platform.os == "android" else ".")
    remedies = {
        "ssh_config": "give it as `make SSH='ssh -F FILE'`",
        "password": "ssh will ask for it",
        "server": "give it as `make ADB='adb -H HOST -P PORT'`",
    }
    notes = [
        f"the device's {key} is not in the project; {how}" for key, how in remedies.items() if getattr(device, key)
    ]
    folder = "" if device.url == LOCAL else with_variables(f"{base.rstrip('/')}/{name}")
    if device.match and device.url == ANY_PHONE and platform.os != "android":
        return PortableDevice("ssh", "", folder, [*notes, "name one board of the pool, as `make DEVICE=USER@HOST`"])
    return PortableDevice(device.url.partition("://")[0], with_variables(device.url), folder, notes)
