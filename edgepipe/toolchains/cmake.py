"""Builds the user's own CMake project for a device."""

import json
import re
import shlex
import shutil
from pathlib import Path

from edgepipe.engine.context import HostContext, read_log
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError, unknown
from edgepipe.sources.archives import extract
from edgepipe.toolchains.compilers import Compiler, run_build_tool
from edgepipe.toolchains.sdks import HEADERS, SHARED_LIBRARY, is_archive


def build_project(context: HostContext) -> Made:
    """Makes a tree of the shared libraries and the headers that the build wrote."""
    reveal, compiler = context.host.vault.reveal, Compiler.of(context)
    shown, options = reveal(context.params["shown"]), json.loads(reveal(context.params["options"]))
    root = extract(context, "source", refuse_links=False) if is_archive(context, "source") else context.copy("source")
    source = next((each.parent for each in (*root.glob("CMakeLists.txt"), *root.glob("*/CMakeLists.txt"))), None)
    if source is None:
        raise InputError(f"{shown} has no CMakeLists.txt; name the top folder of the project, or remove `cmake`")
    build = context.folder / "build"
    cflags = shlex.join([*compiler.target_flags * (not compiler.is_ndk), *compiler.cflags])
    variables = {"CMAKE_BUILD_TYPE": "Release", "BUILD_SHARED_LIBS": "ON", **compiler.cmake}
    variables |= {f"CMAKE_{language}_FLAGS": cflags for language in ("C", "CXX", "ASM")}
    variables["CMAKE_SHARED_LINKER_FLAGS"] = shlex.join(compiler.ldflags)
    definitions = [f"-D{name}={value}" for name, value in (variables | options).items()]
    run_build_tool(
        context, "configuring with CMake", ["cmake", "-S", str(source), "-B", str(build), *definitions], source
    )
    _refuse_unused(shown, [name.partition(":")[0] for name in options], read_log(context.folder), build)
    run_build_tool(context, "building with CMake", ["cmake", "--build", str(build), "-j", str(context.cores)], build)
    made = context.folder / "built"
    made.mkdir()
    for path in build.rglob("*"):
        wanted = SHARED_LIBRARY.fullmatch(path.name) or path.name.endswith(HEADERS)
        if wanted and path.is_file() and not path.is_symlink() and "CMakeFiles" not in path.relative_to(build).parts:
            (target := made / path.relative_to(build)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    return Made({OUT: made})


def _refuse_unused(shown: str, options: list[str], log: str, build: Path) -> None:
    """CMake only warns, and a misspelt option would silently give another library."""
    unused = re.findall(r"^    (\S+)$", log.partition("were not used by the project:")[2], re.MULTILINE)
    cache = (build / "CMakeCache.txt").read_text(errors="replace")
    known = re.findall(r"^(?!CMAKE_)([\w.+-]+):(?:BOOL|STRING|PATH|FILEPATH)=", cache, re.MULTILINE)
    if faults := [f"{shown}: {unknown('CMake option', name, known)}" for name in options if name in unused]:
        raise InputError("\n".join(faults))
