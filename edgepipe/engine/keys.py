"""What a task's key covers."""

import functools
import os
import platform
import sys
from importlib import metadata, resources

from edgepipe.engine.task import Json, Task
from edgepipe.engine.tree import Tree, digest_of, digest_of_file, walk
from edgepipe.extensions import added_code

_SOURCE_SUFFIXES = (".py", ".j2", ".cpp", ".hpp", ".sh")

ALL_PACKAGES = "installed Python packages"
"""A tool name for code that may import anything."""


def fingerprint(task: Task, inputs: dict[str, Tree], values: dict[str, Json]) -> dict[str, Json]:
    """Everything that the result may depend on. Its digest is the key."""
    return {
        "function": task.function,
        "code": code_digest() if task.keyed_on_code else None,
        "tools": tools_of(task) | ({"Python": _python()} if task.keyed_on_code else {}),
        "params": task.params,
        "inputs": {name: tree.digest for name, tree in inputs.items()},
        "values": values,
    }


def tools_of(task: Task) -> dict[str, str]:
    return {name: tool_version(name) for name in task.needs.tools} | added_code(task)


@functools.cache
def _python() -> str:
    return f"{platform.python_version()} ({sys.implementation.name}, {sys.platform}, {platform.machine()})"


@functools.cache
def system() -> tuple[str, str]:
    """The kind of Python and machine, and its C library, which stands for the system's programs too."""
    python = ".".join(platform.python_version_tuple()[:2])
    return f"Python {python} on {sys.platform} {platform.machine()}", " ".join(platform.libc_ver())


@functools.cache
def code_digest() -> str:
    """A digest of edgepipe's own source and templates."""
    packages = ("edgepipe", "edgepipe.templates")
    files = [file for package in packages for file in walk(str(resources.files(package)), package)]
    return digest_of({name: digest_of_file(path) for name, path, _ in files if name.endswith(_SOURCE_SUFFIXES)})


@functools.cache
def tool_version(name: str) -> str:
    if name == ALL_PACKAGES:
        folders = [folder for folder in sys.path if os.path.isdir(folder)]
        found = {entry for folder in folders for entry in os.listdir(folder) if entry.endswith(".dist-info")}
        return digest_of(sorted(found))[:12]
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        # Another distribution may provide the module, as onnxruntime-gpu does.
        providers = metadata.packages_distributions().get(name, [])
        return ", ".join(f"{provider} {metadata.version(provider)}" for provider in providers) or "not installed"
