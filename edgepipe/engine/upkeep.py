"""Measuring, verifying and pruning the cache."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from edgepipe.engine.cache import Cache
from edgepipe.engine.files import remove_tree
from edgepipe.engine.lease import live_leases
from edgepipe.engine.locks import hold
from edgepipe.engine.tree import digest_of_file


@dataclass(frozen=True)
class Usage:
    entries: int
    bytes: int


@dataclass(frozen=True)
class _Entry:
    """A task's result or a tool environment, with the sizes of what it keeps alive."""

    path: Path
    used: float
    holds: dict[str, int]


def _entries(cache: Cache) -> list[_Entry]:
    entries = []
    for path in cache.actions.iterdir():
        result = cache.read_action(path.name)
        holds = {blob.digest: blob.size for blob in result.blobs()} if result else {}
        entries.append(_Entry(path, path.stat().st_mtime, holds | {path.name: path.stat().st_size}))
    entries += [_Entry(path, path.stat().st_mtime, {path.name: _size(path)}) for path in cache.tools.iterdir()]
    return entries


def _size(folder: Path) -> int:
    return sum(os.lstat(os.path.join(parent, name)).st_size for parent, _, names in os.walk(folder) for name in names)


def usage(cache: Cache) -> Usage:
    with hold(cache.prune_lock, shared=True):
        entries = len(os.listdir(cache.actions)) + len(os.listdir(cache.tools))
        return Usage(entries, sum(map(_size, (cache.blobs, cache.actions, cache.tools))))


def verify(cache: Cache) -> tuple[int, int]:
    """Check every file and entry, and remove the damaged ones. Returns how many there were of each."""
    with hold(cache.prune_lock, shared=True):
        blobs, actions = list(cache.blobs.iterdir()), list(cache.actions.iterdir())
        damaged = [path for path in blobs if digest_of_file(path) != path.name]
        damaged += [path for path in actions if cache.read_action(path.name) is None]
        for path in damaged:
            path.unlink(missing_ok=True)
    return len(blobs) + len(actions), len(damaged)


def prune(cache: Cache, max_bytes: int | None = None, max_age_seconds: float | None = None) -> None:
    """Drop the least recently used entries past either limit, and files that no entry names. Spares live runs."""
    oldest = time.time() - max_age_seconds if max_age_seconds is not None else 0
    with hold(cache.prune_lock):
        leases = live_leases(cache)
        leased = {name for lease in leases for name in _read_lease(lease)}
        kept: dict[str, int] = {}
        total = 0
        for entry in sorted(_entries(cache), key=lambda entry: (entry.path.name not in leased, -entry.used)):
            added = sum(size for name, size in entry.holds.items() if name not in kept)
            wanted = entry.used >= oldest and (max_bytes is None or total + added <= max_bytes)
            if wanted or entry.path.name in leased:
                kept |= entry.holds
                total += added
            elif entry.path.is_dir():
                # Moved first, so that an interrupted prune leaves no half of an environment to be used.
                remove_tree(entry.path.rename(cache.runs / entry.path.name))
            else:
                entry.path.unlink()
        unused = [path for path in cache.blobs.iterdir() if path.name not in kept and path.name not in leased]
        unused += [path for path in cache.memos.iterdir() if not kept or path.stat().st_mtime < oldest]
        if not leases:
            unused += cache.locks.iterdir()
        for path in unused:
            path.unlink(missing_ok=True)


def _read_lease(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except FileNotFoundError:
        return []  # its run has just ended
