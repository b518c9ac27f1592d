"""Chooses the files of a data set. The choice goes by content, so names and folder order do not move it."""

import posixpath
from collections.abc import Iterable

from edgepipe.data.kinds import IMAGES, sort_files
from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT
from edgepipe.engine.tree import Blob, Tree
from edgepipe.errors import InputError, some_of

FIRST = "first"
"""The output with one sample, for loading and timing a model."""

ALL, HELD_OUT, REST = "all", "held out", "rest"


def held_out_count(distinct: int) -> int:
    """A fifth and at most 100; from a small set up to 3, but never more than half."""
    return min(100, max(distinct // 5, min(distinct // 2, 3)))


def select(probe: Probe) -> Result:
    section, part, count = (probe.params[key] for key in ("section", "part", "count"))
    files = merged(probe.inputs.values())
    found = sort_files(section, files, any_kind=probe.params["own_function"])
    if probe.params["crops"] > 1 and (found.kind != IMAGES or probe.params["own_function"]):
        raise InputError(f"{section}.crops needs photos and the built-in preprocessing; remove it")
    names = sorted(found.samples, key=lambda name: files[name].digest)
    notes = [f"{section}: skipped {_count(found.skipped, 'other file')}: {some_of(found.skipped, 3)}"] * bool(
        found.skipped
    )
    if part != ALL:
        names = list({files[name].digest: name for name in reversed(names)}.values())[::-1]  # a copy is the same photo
        if part == REST and len(names) < 2:
            raise InputError("calibration: one sample cannot both calibrate and check; add more, or add `evaluation`")
        cut = held_out_count(len(names)) or 1
        names = names[:cut] if part == HELD_OUT else names[cut:]
    if count and count > len(names):
        notes.append(f"{section}: count is {count}, but only {_count(names, 'file')} can be used for it")
    names = sorted(names[:count])
    if part == HELD_OUT:
        notes.append(f"evaluation: {_count(names, 'file')} held out of the calibration source")
    value = {
        "kind": found.kind,
        "folders": sorted({posixpath.basename(posixpath.dirname(name)) for name in found.samples}),
        "notes": notes,
    }
    chosen = Tree("samples", {f"samples/{name}": files[name] for name in names})
    return Result({OUT: chosen, FIRST: Tree("samples", dict([min(chosen.files.items())]))}, value)


def sample_name(member: str) -> str:
    """A file of the chosen tree, as the user knows it."""
    return member.partition("/")[2]


def merged(trees: Iterable[Tree]) -> dict[str, Blob]:
    files: dict[str, Blob] = {}
    for position, tree in enumerate(trees, 1):
        for name, blob in tree.files.items():
            files[name if files.get(name, blob) == blob else f"{position}/{name}"] = blob
    return files


def _count(things: list[str], noun: str) -> str:
    return f"{len(things)} {noun}{'s' * (len(things) != 1)}"
