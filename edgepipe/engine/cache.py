"""The cache on disk: a store of blobs by digest, and a table from keys to results."""

import os
from pathlib import Path

import platformdirs

from edgepipe.engine.files import read_json
from edgepipe.engine.result import Result
from edgepipe.engine.tree import Blob
from edgepipe.errors import InputError

_MARKER = "CACHEDIR.TAG"
_MARKER_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# edgepipe's cache. It is safe to delete.\n"

BLOB_MTIME = 1_000_000_000
"""Every blob gets this time, so that one `stat` shows whether something wrote to it."""


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        chosen = folder or Path(os.environ.get("EDGEPIPE_CACHE") or platformdirs.user_cache_dir("edgepipe"))
        self.root = chosen.expanduser().resolve() / "edgepipe-store"
        self.blobs = self.root / "blobs"
        self.actions = self.root / "actions"
        self.locks = self.root / "locks"
        self.runs = self.root / "runs"  # scratch space and leases of live runs
        self.memos = self.root / "memos"  # per manifest: file digests, and what each task last ran with
        self.tools = self.root / "tools"  # Python environments
        self.prune_lock = self.root / "prune.lock"
        try:
            self._claim()
        except OSError as error:
            raise InputError(
                f"cannot use the cache at {self.root}: {error.strerror}. Set EDGEPIPE_CACHE to a folder you can write."
            ) from None

    def _claim(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        entries = os.listdir(self.root)
        if not entries:
            (self.root / _MARKER).write_text(_MARKER_TEXT)
        elif _MARKER not in entries:
            raise InputError(
                f"{self.root} holds files that edgepipe did not make. Set EDGEPIPE_CACHE to another folder."
            )
        for folder in (self.blobs, self.actions, self.locks, self.runs, self.memos, self.tools):
            folder.mkdir(exist_ok=True)

    def blob_path(self, digest: str) -> str:
        return f"{self.blobs}/{digest}"

    def action_path(self, key: str) -> str:
        return f"{self.actions}/{key}"

    def has(self, blob: Blob) -> bool:
        try:
            status = os.stat(self.blob_path(blob.digest))
        except FileNotFoundError:
            return False
        return status.st_size == blob.size and status.st_mtime == BLOB_MTIME

    def read_action(self, key: str) -> Result | None:
        return Result.unseal(read_json(self.action_path(key)), key)
