"""Picks files out of a wheel or a step's folder."""

import fnmatch
import posixpath

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT
from edgepipe.engine.tree import Tree
from edgepipe.errors import InputError, unknown
from edgepipe.sources.checksum import check_tree
from edgepipe.sources.source import Source, split_glob


def pick(probe: Probe) -> Result:
    source = Source.reveal(probe.params["source"], probe.host.vault)
    whole = probe.inputs["whole"]
    path = posixpath.normpath(posixpath.join(whole.root, source.member))
    tree = _under(whole, path)
    folder, pattern = split_glob(path)
    if not tree.files and pattern:
        tree = _under(whole, folder.rstrip("/"))
        parts = pattern.split("/")
        tree = Tree(tree.root, {name: blob for name, blob in tree.files.items() if _match(name.split("/")[1:], parts)})
    if not tree.files:
        if source.member.startswith("../"):
            raise InputError(f"{source} is not among the step's outputs; add it to them, or make the output a folder")
        raise InputError(
            f"{source}: " + unknown("file", source.member, (name.partition("/")[2] for name in whole.files))
        )
    return Result({OUT: check_tree(source, tree)})


def _under(whole: Tree, path: str) -> Tree:
    root = posixpath.basename(path)
    if path in whole.files:
        return Tree(root, {root: whole.files[path]})
    return Tree(
        root, {root + name[len(path) :]: blob for name, blob in whole.files.items() if name.startswith(f"{path}/")}
    )


def _match(names: list[str], patterns: list[str]) -> bool:
    """As a glob on disk: * stays within one name, ** spans folders, and a folder brings what it holds."""
    if not patterns:
        return True
    if patterns[0] == "**":
        return any(_match(names[skipped:], patterns[1:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatch.fnmatchcase(names[0], patterns[0]) and _match(names[1:], patterns[1:])
