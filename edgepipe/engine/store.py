"""One run's view of the cache and of the user's own files."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from edgepipe.engine.cache import BLOB_MTIME, Cache
from edgepipe.engine.digests import FileDigests
from edgepipe.engine.files import write_json
from edgepipe.engine.lease import Lease
from edgepipe.engine.result import Made, Result
from edgepipe.engine.tree import Blob, Tree, blob_of, digest_of_file, walk
from edgepipe.errors import DamagedCacheError, InputError, TaskError


class Store:
    def __init__(self, cache: Cache, lease: Lease, digests: FileDigests) -> None:
        self.cache = cache
        self.lease = lease
        self.digests = digests
        self._origins: dict[str, str] = {}  # the user's files are read where they lie, not copied in
        self._verified: set[str] = set()
        self.fetch_late: Callable[[list[Blob]], object] = lambda blobs: None  # for files that a plan left elsewhere

    def snapshot(self, root: str, files: Iterable[tuple[str, str, os.stat_result]]) -> Tree:
        """The tree of some of the user's files, given as `walk` yields them."""
        found = sorted(files, key=lambda file: file[0])
        try:
            digests = self.digests.of_many((path, status) for _, path, status in found)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        tree = Tree(root, {})
        for (name, path, status), digest in zip(found, digests, strict=True):
            tree.files[name] = blob_of(digest, status)
            self._origins[digest] = path
        return tree

    def locate(self, blob: Blob) -> Path:
        """Where to read a blob. Cached content is verified before its first use in a run."""
        if origin := self._origins.get(blob.digest):
            return Path(origin)
        path = self.cache.blob_path(blob.digest)
        if blob.digest not in self._verified:
            self.fetch_late([blob])
            if not self.cache.has(blob) or digest_of_file(path) != blob.digest:
                Path(path).unlink(missing_ok=True)
                raise DamagedCacheError("a file in the cache was damaged and has been removed; run again")
            self._verified.add(blob.digest)
        return Path(path)

    def confirm_unchanged(self, trees: Iterable[Tree]) -> None:
        """Refuse work that may have read other content than its key says."""
        for tree in trees:
            for name, blob in tree.files.items():
                origin = self._origins.get(blob.digest)
                if origin and not (os.path.exists(origin) and self.digests.of(origin) == blob.digest):
                    raise TaskError(f"{name} changed during the run; run again")

    def lookup(self, key: str) -> Result | None:
        result = self.cache.read_action(key)
        if result is None:
            return None
        blobs = result.blobs()
        self.lease.add([key, *(blob.digest for blob in blobs)])
        if not all(map(self.cache.has, blobs)):
            return None
        with contextlib.suppress(OSError):
            os.utime(self.cache.action_path(key))  # pruning drops the least recently used first
        return result

    def publish(self, key: str | None, made: Made, folder: Path) -> Result:
        """Take a task's files into the store, then record its result under `key`."""
        outputs = {}
        sources: dict[str, tuple[bool, str, Blob]] = {}
        for output, root in made.outputs.items():
            outputs[output] = Tree(root.name, {})
            for name, path, status in walk(str(root), root.name):
                blob = outputs[output].files[name] = blob_of(digest_of_file(path), status)
                private = status.st_nlink == 1 and path.startswith(f"{folder}/") and os.path.realpath(path) == path
                sources[blob.digest] = (private, path, blob)
        self.lease.add(sources)
        # Links are copied first, while the files that they point to are still in place.
        for private, path, blob in sorted(sources.values()):
            self._take(path if private else shutil.copyfile(path, f"{folder}/.copy"), blob)
        result = Result(outputs, made.value)
        if key:
            self.record(key, result)
        return result

    def record(self, key: str, result: Result) -> None:
        self.lease.add([key])
        write_json(self.cache.action_path(key), result.seal(key), self.lease.folder)

    def lacking(self, blobs: Iterable[Blob]) -> list[Blob]:
        """Those that must come from another machine. The others are kept for this run."""
        distinct = {blob.digest: blob for blob in blobs}
        self.lease.add(distinct)
        return [blob for blob in distinct.values() if not self.cache.has(blob)]

    def draft(self) -> str:
        """A path to write to, which `receive` can take a file from."""
        return f"{self.lease.folder}/draft-{os.urandom(8).hex()}"

    def receive(self, draft: str, blob: Blob) -> bool:
        """Take a file that another machine sent, if it is what it should be."""
        if (os.path.getsize(draft), digest_of_file(draft)) != (blob.size, blob.digest):
            os.unlink(draft)
            return False
        self._take(draft, blob)
        return True

    def _take(self, path: str, blob: Blob) -> None:
        os.chmod(path, 0o444)
        os.utime(path, (BLOB_MTIME, BLOB_MTIME))
        os.replace(path, self.cache.blob_path(blob.digest))
        self._verified.add(blob.digest)
