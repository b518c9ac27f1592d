"""Puts a project into the user's folder. A ledger there tells our files from theirs, which are never lost."""

import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from edgepipe.engine.files import read_json, write_json
from edgepipe.engine.locks import hold
from edgepipe.engine.tree import digest_of_file
from edgepipe.errors import InputError, some_of

LEDGER = ".edgepipe-export.json"
_FOREIGN = "no file of ours"  # in place of a digest

Ledger = dict[str, list[str]]
"""For each file, the digests that we gave it. There are two while an export is under way."""


@dataclass(frozen=True)
class Delivery:
    written: list[str]
    kept: list[str]  # edited by the user, and unchanged by this export


def read_ledger(folder: Path) -> Ledger:
    """Refuses a folder that holds anything, and that `export` did not make."""
    try:
        if not os.path.lexists(folder) or not os.listdir(folder):
            return {}
        ledger = read_json(folder / LEDGER)
    except OSError as error:
        raise _unusable(folder, error) from None
    if not (isinstance(ledger, dict) and all(map(_is_entry, ledger, ledger.values()))):
        raise InputError(f"{folder} is not empty, and `export` did not make it; name a new folder with --to")
    return ledger


def _is_entry(name: str, digests: object) -> bool:
    return isinstance(digests, list) and not {"", ".", ".."} & set(name.split("/"))


def deliver(folder: Path, files: Mapping[str, Path], rebuilt: Collection[str] = ()) -> Delivery:
    """Writes nothing if it would replace an edit. Files that `make` has `rebuilt` are no edits."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with hold(folder, flags=os.O_RDONLY):
            return _deliver(folder, files, rebuilt)
    except OSError as error:
        raise _unusable(folder, error) from None


def _deliver(folder: Path, files: Mapping[str, Path], rebuilt: Collection[str]) -> Delivery:
    old, new = read_ledger(folder), {name: digest_of_file(path) for name, path in files.items()}
    present = {name: _digest_in(folder, name) for name in sorted(old.keys() | new.keys())}
    for name in old.keys() & rebuilt:
        old[name] += [digest] if (digest := present[name]) and digest != _FOREIGN else []
    differing = [name for name, digest in present.items() if digest != new.get(name)]
    edited = [name for name in differing if present[name] and present[name] not in old.get(name, ())]
    if clashes := [name for name in edited if new.get(name) not in old.get(name, ())]:
        raise InputError(
            f"{folder} has your changes to {some_of(clashes)}, which this export would replace. Nothing was written. "
            "Move those files away, or export to a new folder and merge"
        )
    due = [name for name in differing if name not in edited]
    # First, so that after an interruption the next export still knows each file.
    write_json(folder / LEDGER, old | {name: [*old.get(name, ()), new[name]] for name in new}, folder)
    for name in due:
        _replace(folder / name, files[name]) if name in new else _remove(folder, name)
    write_json(folder / LEDGER, {name: [new[name]] for name in sorted(new)}, folder, indent=0)
    return Delivery([name for name in due if name in new], edited)


def _digest_in(folder: Path, name: str) -> str | None:
    """None where it is absent. A link leads to what is not ours."""
    path, parents = folder / name, [folder / each for each in Path(name).parents[:-1]]
    if path.is_symlink() or any(each.is_symlink() or each.is_file() for each in parents):
        return _FOREIGN
    return digest_of_file(path) if path.is_file() else _FOREIGN if path.exists() else None


def _replace(target: Path, source: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=target.parent) as staging:
        os.replace(shutil.copyfile(source, Path(staging, "file")), target)


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink()
    for parent in Path(name).parents[:-1]:
        if not os.listdir(folder / parent):
            (folder / parent).rmdir()


def _unusable(folder: Path, error: OSError) -> InputError:
    return InputError(f"cannot export to {folder}: {error.strerror}. Choose another folder with --to.")
