"""Any layout of an SDK to include/ and lib/, with the libraries that the runner needs and no others."""

import fnmatch
import posixpath
import re
import shutil
from pathlib import Path

from edgepipe.devices.platforms import Platform
from edgepipe.engine.context import Context, HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.tree import digest_of_file, walk
from edgepipe.errors import InputError, some_of
from edgepipe.runtimes.registry import runtime_named
from edgepipe.sources.archives import SUFFIXES, extract
from edgepipe.toolchains.compilers import Compiler
from edgepipe.toolchains.elf import Binary, read_binary

HEADERS = (".h", ".hpp", ".hh", ".inc")
SHARED_LIBRARY = re.compile(r"[\w.+-]+\.so(\.[\w.]+)?")
# These belong to the device. Copies from elsewhere would not suit its loader.
_SYSTEM = re.compile(r"(ld-.*|lib(c|m|dl|rt|util|pthread|log|android|EGL|GLESv\d|vulkan|OpenCL))\.so[.\d]*")


def is_archive(context: Context, name: str) -> bool:
    return context.inputs[name].is_file and context.inputs[name].root.lower().endswith(SUFFIXES)


def prepare_sdk(context: HostContext) -> Made:
    """Inputs are folders, archives or loose files; `places` says where a loose one belongs."""
    sdk, files = runtime_named(context.params["runtime"]).sdk, _files(context)
    assert sdk
    include, lib = context.folder / "include", context.folder / "lib"
    include.mkdir()
    if sdk.header:
        _copy_headers(context, files, sdk.header, include)
    shelf = _Shelf(context, files)
    linked = [*map(shelf.main, (sdk.library, *sdk.required_libraries))]
    linked += filter(None, map(shelf.by_stem, sdk.extra_libraries))
    lib.mkdir()
    bundled = shelf.closure([*linked, *filter(None, map(shelf.by_name, sdk.plugins))])
    for binary in bundled:
        shutil.copyfile(binary.path, lib / binary.name)
    for name, path in files.items():
        if sdk.firmware and fnmatch.fnmatch(posixpath.basename(name), sdk.firmware):
            shutil.copyfile(path, lib / posixpath.basename(name))
    value = {"link": [binary.name for binary in linked], "demands": [binary.demands for binary in bundled]}
    return Made({"include": include, "lib": lib, "aars": _copy_aars(context, files)}, value)


def take_headers(context: HostContext) -> Made:
    """For plugins, which link with no library."""
    sdk, include = runtime_named(context.params["runtime"]).sdk, context.folder / "include"
    assert sdk and sdk.header
    _copy_headers(context, _files(context), sdk.header, include)
    return Made({"include": include})


def _copy_aars(context: Context, files: dict[str, Path]) -> Path:
    """For an exported project. The SDK may be one, or hold some."""
    (folder := context.folder / "aars").mkdir()
    whole = {tree.root: context.path(name) for name, tree in context.inputs.items() if tree.is_file}
    for name, path in (whole | files).items():
        if name.endswith(".aar"):
            shutil.copyfile(path, folder / posixpath.basename(name))
    return folder


def _copy_headers(context: HostContext, files: dict[str, Path], header: str, include: Path) -> None:
    anchor = min((name for name in files if f"/{name}".endswith(f"/{header}")), key=len, default=None)
    if anchor is None:
        raise _fault(context, f"has no {header}; give a folder with include/ and lib/, or the vendor's archive")
    headers = anchor.removesuffix(header)
    for name, path in files.items():
        if name.startswith(headers) and name.endswith(HEADERS):
            (include / name.removeprefix(headers)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, include / name.removeprefix(headers))


def _files(context: Context) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for name, tree in context.inputs.items():
        if is_archive(context, name):
            # A library is found by the name inside it, so the links to it are not needed.
            folder = extract(context, name, refuse_links=False)
            files |= {member: Path(path) for member, path, _ in walk(str(folder), tree.root)}
        else:
            place = context.params["places"].get(name)
            kinds = (*HEADERS, ".aar")
            wanted = [each for each in tree.files if each.endswith(kinds) or ".so" in posixpath.basename(each)]
            files |= {place or member: context.path(name, member) for member in wanted}
    return files


def _fault(context: HostContext, message: str) -> InputError:
    return InputError(f"{context.host.vault.reveal(context.params['shown'])} {message}")


class _Shelf:
    """The libraries that an SDK has for one platform."""

    def __init__(self, context: HostContext, files: dict[str, Path]) -> None:
        self._context, self._compiler = context, Compiler.of(context)
        self._platform = Platform(**context.params["platform"])
        found = {
            name: binary
            for name, path in files.items()
            if SHARED_LIBRARY.fullmatch(file := posixpath.basename(name)) and (binary := read_binary(path, file))
        }
        self._all = {name: binary for name, binary in found.items() if SHARED_LIBRARY.fullmatch(binary.name)}
        self._fitting = {
            name: binary
            for name, binary in self._all.items()
            if binary.arch == self._platform.arch
            and not (binary.glibc if self._compiler.is_ndk else binary.is_for_android)
        }

    def main(self, stem: str) -> Binary:
        if binary := self.by_stem(stem):
            return binary
        others = {
            f"{'Android' if each.is_for_android else 'Linux'} {each.arch}"
            for each in self._all.values()
            if each.name.startswith(f"lib{stem}.so")
        }
        wanted = f"{'Android' if self._compiler.is_ndk else 'Linux'} {self._platform.arch}"
        held = f", only for {some_of(sorted(others))}" if others else " (a static library will not do)"
        raise _fault(
            self._context, f"has no lib{stem}.so for {wanted}{held}; name one for {self._platform.key} in sdks"
        )

    def by_stem(self, stem: str) -> Binary | None:
        return self._only([name for name, each in self._fitting.items() if each.name.startswith(f"lib{stem}.so")])

    def closure(self, linked: list[Binary]) -> list[Binary]:
        """What neither the SDK nor the toolchain has is left to the device, whose loader then has the last word."""
        found = {binary.name: binary for binary in linked}
        pending = [
            *(name for binary in linked for name in binary.needed),
            *["libc++_shared.so"] * self._compiler.is_ndk,
        ]
        for name in pending:
            if name not in found and not _SYSTEM.fullmatch(name) and (binary := self.by_name(name)):
                found[name] = binary
                pending += binary.needed
        return list(found.values())

    def by_name(self, name: str) -> Binary | None:
        # The toolchain's C++ library comes first: the runner was built against it, and older code works with it.
        for path in (Path(folder, name) for folder in self._compiler.library_folders):
            if path.is_file():
                return read_binary(path, name)
        return self._only([path for path, each in self._fitting.items() if each.name == name])

    def _only(self, names: list[str]) -> Binary | None:
        """A debug build would give numbers that mean nothing."""
        names = [name for name in names if "/debug/" not in name.lower()] or names
        if len(names) > 1 and len({digest_of_file(self._fitting[name].path) for name in names}) > 1:
            raise _fault(self._context, f"has several builds of one library: {some_of(names)}; name a folder with one")
        return self._fitting[names[0]] if names else None
