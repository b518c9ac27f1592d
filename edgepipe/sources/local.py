"""Files, folders and globs on this machine."""

import contextlib
import difflib
import glob
import os

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT
from edgepipe.engine.tree import walk
from edgepipe.errors import InputError
from edgepipe.sources.checksum import check_tree
from edgepipe.sources.source import Source, split_glob


def _matches(source: Source) -> tuple[str, list[str] | None]:
    """The file or folder, and for a glob the matches in it. A name that exists is never taken for a glob."""
    path = os.path.join(source.location, source.member)
    if os.path.exists(path):
        return path, None
    folder, pattern = split_glob(source.member)
    folder = os.path.join(source.location, folder)
    return folder, glob.glob(pattern, root_dir=folder, recursive=True) if pattern else []


def missing(source: Source) -> str | None:
    """Why a path names nothing, if it does not."""
    if _matches(source)[1] != []:
        return None
    if split_glob(source.member)[1]:
        return f"{source.shown} matches no file"
    folder, name = os.path.split(os.path.join(source.location, source.member).rstrip("/"))
    hint = "paths start from the file that names them"
    if "\\" in source.member:
        hint = "separate folders with /, not \\"
    with contextlib.suppress(OSError):
        hint = next(
            (f'did you mean "{near}"?' for near in difflib.get_close_matches(name, os.listdir(folder), 1)), hint
        )
    return f"no such file or folder: {source.shown}; {hint}"


def spelled_beside(source: Source, name: str) -> str:
    """The file of that name beside it or, where there is none, one whose name differs only in case."""
    with contextlib.suppress(OSError):
        names = os.listdir(os.path.dirname(os.path.join(source.location, source.member)))
        if name not in names:
            return min((each for each in names if each.lower() == name.lower()), default=name)
    return name


def read(probe: Probe) -> Result:
    source = Source.reveal(probe.params["source"], probe.host.vault)
    path, matches = _matches(source)
    if matches == []:
        raise InputError(": ".join(filter(None, (source.where, missing(source)))))
    root = os.path.basename(os.path.abspath(path)) or "root"
    starts = [(path, root)] if matches is None else [(os.path.join(path, each), _name(root, each)) for each in matches]
    files = {file[0]: file for start in starts for file in walk(*start)}
    return Result({OUT: check_tree(source, probe.host.store.snapshot(root, files.values()))})


def _name(root: str, match: str) -> str:
    # A match such as a/../../b must not climb out of the tree when it is copied.
    return "/".join([root, *("_" if part == ".." else part for part in match.split("/") if part not in ("", "."))])
