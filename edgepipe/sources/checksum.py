"""Pins."""

from edgepipe.engine.tree import Tree
from edgepipe.errors import InputError
from edgepipe.sources.source import Source


def check_digest(source: Source, digest: str) -> None:
    if source.sha256 and digest != source.sha256:
        raise InputError(
            f"{source} has sha256 {digest}, but the manifest pins {source.sha256}. "
            "If you trust the new content, change the pin."
        )


def check_tree(source: Source, tree: Tree) -> Tree:
    if source.sha256 and len(tree.files) != 1:
        raise InputError(f"{source}: sha256 pins one file, and this is {len(tree.files)}; pin an archive instead")
    if source.sha256:
        check_digest(source, tree.content_digest)
    return tree
