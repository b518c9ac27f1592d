"""Finds the user's SDK, its version and the Python for its tools."""

import json
import os
import platform
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from edgepipe.engine.context import HostContext, Probe
from edgepipe.engine.task import Json
from edgepipe.engine.tree import digest_of
from edgepipe.errors import InputError, some_of

HOST = "x86_64-linux-clang"
ROOT_VARIABLES = ("SNPE_ROOT", "QAIRT_SDK_ROOT")
HOW_TO_GET = (
    "Qualcomm's licence keeps edgepipe from fetching the SDK. Download the Qualcomm AI Runtime (QAIRT) SDK from "
    "https://www.qualcomm.com/developer/software/neural-processing-sdk-for-ai, unpack it, and set SNPE_ROOT to the "
    "folder that holds bin/ and lib/, or name that in `sdks: {snpe: FOLDER}`."
)
_OLDEST = (1, 32)
# By the first release that is made for each.
_PYTHONS = {(2, 22): ("3.10", "3.12"), (2, 11): ("3.8", "3.10"), _OLDEST: ("3.6", "3.8", "3.5")}
_VERSION = r"\d\.\d+\.\d+(?:\.\d+)?"


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


@dataclass(frozen=True)
class Sdk:
    root: Path
    python: str
    version: str

    @classmethod
    def of(cls, given: HostContext | Probe) -> Self:
        place = json.loads(given.host.vault.reveal(given.params["sdk place"]))
        return cls(Path(place["root"]), place["python"], given.params["sdk"]["version"])

    @property
    def is_first_generation(self) -> bool:
        return release_of(self.version) < (2, 0)

    def __str__(self) -> str:
        return f"SNPE {self.version}"


def find_sdk(folder: str | None, python: str | None) -> tuple[Json, Json]:
    variable = None if folder else next(filter(os.environ.get, ROOT_VARIABLES), None)
    if not (folder or variable):
        raise InputError(f"snpe needs its SDK, and neither {' nor '.join(ROOT_VARIABLES)} is set. {HOW_TO_GET}")
    root, named = Path(folder or os.environ[str(variable)]).resolve(), variable or "this"
    if not (root / "bin" / HOST).is_dir():
        inner = [
            str(each.parents[1].relative_to(root)) for deep in ("*", "*/*") for each in root.glob(f"{deep}/bin/{HOST}")
        ]
        remedy = f"Name the folder inside it: {some_of(sorted(inner))}." if inner else HOW_TO_GET
        raise InputError(f"{named} is not the folder of an unpacked SNPE SDK, since it has no bin/{HOST}. {remedy}")
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise InputError("SNPE's tools need Linux on x86-64; run edgepipe there, as in a container or WSL2")
    version = _version(root)
    if release_of(version) < _OLDEST:
        raise InputError(f"SNPE {version} is too old: edgepipe needs 1.32 or later. {HOW_TO_GET}")
    python = _interpreter(root, version, python or os.environ.get("SNPE_PYTHON"))
    return {"root": str(root), "python": python}, {"version": version, "tools": _stamp(root, Path(python))}


def _version(root: Path) -> str:
    def text(name: str) -> str:
        return (root / name).read_text(errors="replace") if (root / name).is_file() else ""

    found = (
        re.search(rf"^version:\s*[\"']?({_VERSION})", text("sdk.yaml"), re.MULTILINE)
        or re.fullmatch(rf"(?:snpe-)?({_VERSION})", root.name)
        or re.search(rf"\b({_VERSION})", text("ReleaseNotes.txt"))
    )
    if not found:
        raise InputError("the SNPE SDK has no sdk.yaml or ReleaseNotes.txt that tells its version; unpack it again")
    return found[1]


def _interpreter(root: Path, version: str, stated: str | None) -> str:
    if stated:
        if not (found := shutil.which(os.path.expanduser(stated))):
            raise InputError("the Python that is named for SNPE's tools is no program; correct `python` or SNPE_PYTHON")
        return os.path.abspath(found)  # not resolved, since a link is what makes a virtual environment
    wanted = next(versions for first, versions in _PYTHONS.items() if release_of(version) >= first)
    names = [*(str(root / each / "bin/python") for each in ("venv", ".venv")), *(f"python{each}" for each in wanted)]
    return os.path.abspath(next(filter(None, map(shutil.which, [*names, "python3"])), sys.executable))


def _stamp(root: Path, python: Path) -> str:
    """Follows a patched converter or another onnx, and reads no file: the SDK is gigabytes."""
    files = []
    for top in (f"bin/{HOST}", f"lib/{HOST}", "lib/python"):
        for folder, inner, names in os.walk(root / top):
            inner[:] = set(inner) - {"__pycache__"}
            paths = filter(os.path.exists, (os.path.join(folder, name) for name in names))
            files += [
                (path[len(str(root)) :], (status := os.stat(path)).st_size, int(status.st_mtime)) for path in paths
            ]
    packages = [each.name for each in python.parent.parent.glob("lib/python*/*-packages/*.dist-info")]
    return digest_of([sorted(files), python.resolve().name, sorted(packages)])[:16]
