"""A run's claim on cache entries and scratch space, which lasts as long as its process."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from edgepipe.engine.cache import Cache
from edgepipe.engine.files import remove_tree
from edgepipe.engine.locks import hold, try_lock

_LEASE = "lease"


class Lease:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        with hold(cache.prune_lock):
            live_leases(cache)
            self.folder = Path(tempfile.mkdtemp(dir=cache.runs, prefix=""))
            self._file = os.open(self.folder / _LEASE, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            try_lock(self._file)

    def add(self, names: Iterable[str]) -> None:
        """Protect keys, digests or tool names. Check that they exist afterwards, not before."""
        with hold(self._cache.prune_lock, shared=True):
            os.write(self._file, "".join(f"{name}\n" for name in names).encode())

    def close(self) -> None:
        remove_tree(self.folder)
        os.close(self._file)


def live_leases(cache: Cache) -> list[Path]:
    """The lease files of running processes. Removes what dead ones left. Hold the prune lock."""
    live = []
    for folder in cache.runs.iterdir():
        try:
            with open(folder / _LEASE, "ab") as file:
                if not try_lock(file.fileno()):
                    live.append(folder / _LEASE)
                    continue
        except FileNotFoundError:
            continue  # its owner has just removed it
        except PermissionError:
            continue  # another user's
        remove_tree(folder)
    return live
