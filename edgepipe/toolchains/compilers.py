"""Finds the compiler for a platform."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from edgepipe.devices.local import local_facts
from edgepipe.devices.platforms import Platform
from edgepipe.engine.context import Host, HostContext
from edgepipe.engine.task import Json
from edgepipe.engine.tree import digest_of
from edgepipe.errors import InputError

_GNU_TRIPLES = {"aarch64": "aarch64-linux-gnu", "arm": "arm-linux-gnueabihf", "x86_64": "x86_64-linux-gnu"}
_DEBIAN_PACKAGES = {arch: f"g++-{triple.replace('_', '-')}" for arch, triple in _GNU_TRIPLES.items()}
# As clang spells it, and as the sysroot does.
_ANDROID_TRIPLES = {
    "aarch64": ("aarch64-linux-android", "aarch64-linux-android"),
    "arm": ("armv7a-linux-androideabi", "arm-linux-androideabi"),
    "x86_64": ("x86_64-linux-android", "x86_64-linux-android"),
}
_NDK_VARIABLES = ("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK")
_LARGE_PAGES = ["-Wl,-z,max-page-size=16384", "-Wl,-z,common-page-size=16384"]  # the default only from NDK r28


@dataclass(frozen=True)
class Compiler:
    cxx: str
    target_flags: list[str]
    cflags: list[str]
    ldflags: list[str]
    cmake: dict[str, str]  # the variables that make CMake use it
    library_folders: list[str]  # with libraries that a device lacks
    is_ndk: bool

    def as_params(self, host: Host) -> dict[str, Json]:
        """What a task's key must cover: its settings, its version, and the system libraries that it links."""
        files = [shutil.which(self.cxx) or "", *map(self.find_file, ("libc.so", "libc.so.6", "libstdc++.so"))]
        digests = [host.store.digests.of(file) for file in files if file]
        version = self._ask("--version")
        return {
            "compiler": host.vault.conceal(json.dumps(dataclasses.asdict(self))),
            "compiler version": f"{version.splitlines()[0]} ({digest_of([version, digests])[:12]})",
        }

    @classmethod
    def of(cls, context: HostContext) -> Self:
        return cls(**json.loads(context.host.vault.reveal(context.params["compiler"])))

    def find_file(self, name: str) -> str:
        found = self._ask(f"-print-file-name={name}").strip()
        return found if os.path.isabs(found) else ""

    def _ask(self, option: str) -> str:
        done = subprocess.run([self.cxx, *self.target_flags, option], capture_output=True, text=True, check=False)
        if done.returncode or not done.stdout:
            raise InputError(f"the compiler {self.cxx} does not run: {done.stderr.strip()[-300:]}")
        return done.stdout


def run_build_tool(context: HostContext, what: str, argv: list[str], folder: Path) -> None:
    """Variables such as CPATH and MAKEFLAGS would change the result behind the key's back."""
    if not shutil.which(argv[0]):
        raise InputError(f"{what} needs {argv[0]}; install it")
    env = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "HOME") if name in os.environ}
    context.run(what, argv, folder, env | {"TMPDIR": str(context.folder), "LC_ALL": "C"})


def find_compiler(platform: Platform, settings: Json) -> Compiler:
    """`settings` is the manifest's `toolchain`."""
    if platform.os not in ("linux", "android") or platform.arch not in _GNU_TRIPLES:
        raise InputError(f"the native runner is for Linux and Android on Arm and x86-64, not for {platform}")
    if platform.os == "android" and settings["prefix"] is None:
        return _ndk(platform, settings)
    return _gnu(platform, settings)


def _gnu(platform: Platform, settings: Json) -> Compiler:
    host, triple, sysroot = local_facts(), _GNU_TRIPLES[platform.arch], settings["sysroot"]
    is_host = (host.os, host.arch) == ("linux", platform.arch)
    prefix = ("" if is_host else f"{triple}-") if settings["prefix"] is None else settings["prefix"]
    if not shutil.which(f"{prefix}g++"):
        raise InputError(
            f"there is no {prefix}g++ to build for {platform}; install it (on Debian, "
            f"{'g++' if is_host else _DEBIAN_PACKAGES[platform.arch]}), or set the device's `toolchain.prefix`"
        )
    cmake = {"CMAKE_C_COMPILER": f"{prefix}gcc", "CMAKE_CXX_COMPILER": f"{prefix}g++"}
    if prefix or sysroot:
        cmake |= {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": platform.arch.replace("arm", "armv7")}
    flags = []
    if sysroot:
        if not os.path.isdir(f"{sysroot}/usr/include"):
            raise InputError(f"toolchain.sysroot: {sysroot} has no usr/include; copy the device's /usr and /lib there")
        candidates = (f"{sysroot}/{base}{end}" for end in (f"/{triple}", "") for base in ("usr/lib", "lib"))
        # A distribution's cross compiler looks at its own C library before the sysroot's.
        flags = [f"--sysroot={sysroot}", *(f"-B{folder}" for folder in candidates if os.path.isdir(folder))]
        cmake["CMAKE_SYSROOT"] = sysroot
    ldflags = [*(_LARGE_PAGES if platform.os == "android" else []), *settings["ldflags"]]
    return Compiler(f"{prefix}g++", flags, settings["cflags"], ldflags, cmake, [], is_ndk=False)


def _ndk(platform: Platform, settings: Json) -> Compiler:
    ndk, api = settings["ndk"] or installed_ndk(), settings["api"]
    if not ndk:
        raise InputError("building for Android needs the NDK; set ANDROID_NDK_HOME, or the device's `toolchain.ndk`")
    clang = min(Path(ndk).glob("toolchains/llvm/prebuilt/*/bin/clang++"), default=None)
    if clang is None:
        raise InputError(f"{ndk} has no toolchains/llvm/prebuilt/*/bin/clang++; name the folder of NDK r21 or later")
    if platform.api and platform.api < api:
        raise InputError(f"toolchain.api is {api}, and the device has only level {platform.api}; lower it")
    triple, library_triple = _ANDROID_TRIPLES[platform.arch]
    cmake = {
        "CMAKE_TOOLCHAIN_FILE": f"{ndk}/build/cmake/android.toolchain.cmake",
        "ANDROID_ABI": platform.abi,
        "ANDROID_PLATFORM": f"android-{api}",
        "ANDROID_STL": "c++_shared",  # one C++ library for the whole process
        "CMAKE_CXX_FLAGS_RELEASE": "-O3 -DNDEBUG",  # r23 and r24 leave Release unoptimised
        "CMAKE_C_FLAGS_RELEASE": "-O3 -DNDEBUG",
    }
    folders = [str(clang.parents[1] / "sysroot/usr/lib" / library_triple)]
    openmp = clang.parents[1].glob(f"lib*/clang/*/lib/linux/{platform.arch}")
    ldflags = [*_LARGE_PAGES, *settings["ldflags"]]
    flags = [f"--target={triple}{api}"]
    return Compiler(str(clang), flags, settings["cflags"], ldflags, cmake, [*folders, *map(str, openmp)], is_ndk=True)


def installed_ndk() -> str | None:
    if stated := next(filter(None, map(os.environ.get, _NDK_VARIABLES)), None):
        return stated
    sdks = filter(None, map(os.environ.get, ("ANDROID_HOME", "ANDROID_SDK_ROOT")))
    found = [path for sdk in sdks for path in Path(sdk).glob("ndk/[0-9]*")]
    return str(max(found, key=lambda path: [*map(int, re.findall(r"\d+", path.name))])) if found else None
