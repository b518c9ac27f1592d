"""Packages of user-defined operators, as the SDK's generator lays them out."""

import fnmatch
import posixpath
from collections.abc import Sequence
from pathlib import Path

from edgepipe.engine.context import Context, Given
from edgepipe.engine.tree import Blob, Tree
from edgepipe.errors import InputError

ON_HOST = ("x86-64_linux_clang",)
CONFIGS, PACKAGES = "udo_configs", "udo_packages"


def libraries(given: Given, folders: Sequence[str]) -> dict[str, Blob]:
    """By file name, from the first of these folders under libs/ that each package has."""
    found: dict[str, Blob] = {}
    for tree in _packages(given):
        found |= _libraries_of(tree, folders)
    return found


def registrations(given: Given, folders: Sequence[str]) -> list[str]:
    names = []
    for tree in _packages(given):
        if not (own := fnmatch.filter(_libraries_of(tree, folders), "*Reg.so")):
            raise InputError(
                f"udo_packages: {tree.root} has no libs/{folders[0]}/libUdo…Reg.so; build it with its Makefile"
            )
        names += own
    return names


def on_host(context: Context) -> tuple[list[str], list[Path]]:
    """The registration libraries as a tool is given them, and where the loader finds the rest."""
    names, folder = registrations(context, ON_HOST), "udo"
    files = {f"{folder}/{name}": blob for name, blob in libraries(context, ON_HOST).items()}
    return [f"{folder}/{name}" for name in names], [Tree(folder, files).copy_to(context.folder, context.locate)]


def _packages(given: Given) -> list[Tree]:
    return [tree for name, tree in given.inputs.items() if name.startswith(PACKAGES)]


def _libraries_of(tree: Tree, folders: Sequence[str]) -> dict[str, Blob]:
    held = (fnmatch.filter(tree.files, f"*/libs/{folder}/*.so") for folder in folders)
    return {posixpath.basename(path): tree.files[path] for path in next(filter(None, held), [])}
