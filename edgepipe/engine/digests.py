"""Hashes the user's files, and only those that may have changed."""

import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from edgepipe.engine.files import read_json, write_json
from edgepipe.engine.tree import digest_of_file

_PARALLEL_BYTES = 32 << 20


def _signature(status: os.stat_result) -> list[int]:
    # No program can set the change time, so it shows new content under an old size and mtime.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _settled(status: os.stat_result, now_ns: int) -> bool:
    """Whether another write would get a later timestamp. Some file systems keep only whole seconds."""
    tick_ns = 2_000_000_000 if status.st_ctime_ns % 1_000_000_000 == 0 else 50_000_000
    return now_ns - status.st_ctime_ns > tick_ns


class FileDigests:
    def __init__(self, memo_file: Path) -> None:
        self._memo_file = memo_file
        self._memo: dict[str, tuple[list[int], str]] = read_json(memo_file) or {}
        self._changed = False

    def of(self, path: str, status: os.stat_result | None = None) -> str:
        status = status or os.stat(path)
        if known := self._known(path, status):
            return known
        started = time.time_ns()
        digest = digest_of_file(path)
        if _settled(status, started) and _signature(os.stat(path)) == _signature(status):
            self._memo[path] = (_signature(status), digest)
            self._changed = True
        return digest

    def of_many(self, files: Iterable[tuple[str, os.stat_result]]) -> list[str]:
        listed = list(files)
        if sum(status.st_size for path, status in listed if not self._known(path, status)) < _PARALLEL_BYTES:
            return [self.of(*file) for file in listed]
        pool = ThreadPoolExecutor(4)
        try:
            return list(pool.map(lambda file: self.of(*file), listed))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def save(self, staging: Path) -> None:
        if self._changed:
            alive = {path: entry for path, entry in list(self._memo.items()) if os.path.exists(path)}
            write_json(self._memo_file, alive, staging)

    def _known(self, path: str, status: os.stat_result) -> str | None:
        entry = self._memo.get(path)
        return entry[1] if entry and entry[0] == _signature(status) else None
