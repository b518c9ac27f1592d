"""A cache that machines share, in a folder or on S3. It is never needed: whatever goes wrong with it costs a rebuild.

An entry is a zip of a result and its small files, since a request costs more than a small file. Large files lie beside.
"""

import contextlib
import json
import logging
import os
import platform
import re
import threading
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self

from edgepipe.engine.job import Job
from edgepipe.engine.keys import system
from edgepipe.engine.locks import between_timings
from edgepipe.engine.result import Result
from edgepipe.engine.store import Store
from edgepipe.engine.tree import Blob, digest_of
from edgepipe.errors import InputError

ADDRESS, READ_ONLY = "EDGEPIPE_SHARED_CACHE", "EDGEPIPE_SHARED_CACHE_READ_ONLY"
_RESULT, _MARKER = "result.json", "README"
_SMALL_BYTES = 1 << 20
_TRANSFERS = 4
_ATTEMPTS = 3
_S3 = {
    "connect_timeout": 5,
    "read_timeout": 15,
    "retries": {"total_max_attempts": 1},  # s3fs has its own
    # Our digests check every file. botocore's would make a damaged one look like a broken store, and never mend it.
    **dict.fromkeys(("request_checksum_calculation", "response_checksum_validation"), "when_required"),
}
_URL_WITH_SECRET = re.compile(r"://[^/\s\"]*@|://[^\s\"]*\?")

_log = logging.getLogger(__name__)


class SharedCache:
    def __init__(self, store: Store, address: str, writes: bool) -> None:
        self._store, self._address, self._reads, self._writes = store, address, True, writes
        self._lock = threading.RLock()
        self._files: Any = None
        self._root = ""
        self._damaged: set[str] = set()
        self._uploads = ThreadPoolExecutor(_TRANSFERS)
        self._pending: list[Future[object]] = []

    @classmethod
    def configured(cls, store: Store) -> Self | None:
        if not (address := os.environ.get(ADDRESS)):
            return None
        if _URL_WITH_SECRET.search(address):
            raise InputError(f"{ADDRESS} cannot hold credentials or options; use the AWS_* variables")
        if "://" in address and not re.match(r"(s3|file)://.", address):
            raise InputError(f'{ADDRESS} is "{address}"; expected a folder, or s3://BUCKET/PREFIX')
        return cls(store, address, os.environ.get(READ_ONLY, "").lower() in ("", "0", "false", "no"))

    @property
    def destination(self) -> str | None:
        """Equal on two hosts only if it is one store. A folder's name proves that on one host alone."""
        if not self._writes:
            return None
        return (
            self._address
            if self._address.startswith("s3://")
            else f"{platform.node()}:{os.path.abspath(self._address)}"
        )

    def fetch(self, job: Job, whole: bool = True) -> Result | None:
        """Takes a result into this machine's cache. Unless `whole`, its large files stay where they are."""
        key, draft = _shared_key(job), self._store.draft()
        if not (job.task.shared and self._get(f"entries/{key}", draft)):
            return None
        result = self._unpack(key, draft)
        with contextlib.suppress(OSError):  # of a folder in an entry's place, fsspec makes a folder
            os.unlink(draft)
        if result is None:
            self._warn(f'has a damaged entry for "{job.task.title}", which is built again')
        elif whole and self.fetch_blobs(result.blobs()):
            self._warn(f'gave no sound files for "{job.task.title}", which is built again')
            return None
        elif whole:
            self._store.record(job.key, result)
        return result

    def fetch_blobs(self, blobs: Iterable[Blob]) -> list[Blob]:
        """Returns those that this machine still lacks."""
        lacking = self._store.lacking(blobs)
        with ThreadPoolExecutor(_TRANSFERS) as pool:
            list(pool.map(self._fetch_blob, (blob for blob in lacking if blob.size > _SMALL_BYTES)))
        return self._store.lacking(lacking)

    def offer(self, job: Job, result: Result) -> None:
        """Uploads in the background."""
        if self._writes and job.task.shared and not _URL_WITH_SECRET.search(json.dumps(result.value)):
            upload = self._uploads.submit(self._try, lambda: self._upload(_shared_key(job), result), writing=True)
            self._pending.append(upload)

    def close(self, finish: bool) -> None:
        try:
            if finish and (left := wait(self._pending, timeout=3).not_done):
                _log.warning("waiting for %d uploads to the shared cache", len(left))
                wait(left)
        finally:
            self._writes = False
            self._uploads.shutdown(wait=False, cancel_futures=True)

    def _unpack(self, key: str, entry: str) -> Result | None:
        # Damage to a zip shows as any of many errors.
        with contextlib.suppress(Exception), zipfile.ZipFile(entry) as archive:
            result = Result.unseal(json.loads(archive.read(_RESULT)), key)
            if result is None or not all(tree.is_safe for tree in result.outputs.values()):
                return None
            for blob in self._store.lacking(each for each in result.blobs() if each.size <= _SMALL_BYTES):
                with open(draft := self._store.draft(), "wb") as file:
                    file.write(archive.read(blob.digest))
                if not self._store.receive(draft, blob):
                    return None
            return result
        return None

    def _fetch_blob(self, blob: Blob) -> None:
        draft = self._store.draft()
        if self._get(f"blobs/{blob.digest}", draft) and not (
            os.path.isfile(draft) and self._store.receive(draft, blob)
        ):
            self._damaged.add(blob.digest)

    def _get(self, name: str, target: str) -> bool:
        def get() -> bool:
            with contextlib.suppress(FileNotFoundError):
                self._files.get_file(f"{self._root}/{name}", target)
                return True
            return False

        return bool(self._try(get, writing=False))

    def _upload(self, key: str, result: Result) -> None:
        with between_timings():
            with zipfile.ZipFile(draft := self._store.draft(), "w") as archive:
                archive.writestr(_RESULT, json.dumps(result.seal(key)))
                for digest, blob in {blob.digest: blob for blob in result.blobs()}.items():
                    if blob.size <= _SMALL_BYTES:
                        archive.write(self._store.locate(blob), digest)
                    elif digest in self._damaged or not self._files.exists(f"{self._root}/blobs/{digest}"):
                        self._put(str(self._store.locate(blob)), f"blobs/{digest}")
            self._put(draft, f"entries/{key}")  # last, so that an entry's files are there before it is
            os.unlink(draft)

    def _put(self, source: str, name: str) -> None:
        target = f"{self._root}/{name}"
        if self._address.startswith("s3://"):  # where an object appears whole or not at all
            self._files.put_file(source, target)
        else:
            self._files.put_file(source, draft := f"{target}.draft-{os.urandom(8).hex()}")
            self._files.mv(draft, target)

    def _try(self, work: Callable[[], object], writing: bool) -> object:
        """After one failure it is left alone, or each task would wait for it anew."""
        try:
            if self._open() and (self._writes or not writing):
                return work()
        except Exception as error:  # fsspec passes on whatever its backends raise
            self._give_up(error, writing)
        return None

    def _open(self) -> bool:
        with self._lock:
            if self._reads and self._files is None:
                try:
                    self._connect()
                except Exception as error:
                    self._give_up(error, writing=False)
            return self._reads

    def _connect(self) -> None:
        import fsspec

        # Files go side by side. In parts, each would be asked for twice, and held in memory.
        on_s3 = {"config_kwargs": _S3, "max_concurrency": 1}
        options = on_s3 if self._address.startswith("s3://") else {"auto_mkdir": True}
        self._files, root = fsspec.url_to_fs(self._address, use_listings_cache=False, **options)
        self._files.retries = _ATTEMPTS
        self._root = f"{root.rstrip('/')}/edgepipe-shared"
        # Without this, a misspelt address would look like a cache that happens to have nothing.
        try:
            self._files.cat_file(f"{self._root}/{_MARKER}")
        except FileNotFoundError:
            if not self._writes:
                raise FileNotFoundError("nothing has been written there") from None
            self._files.pipe_file(f"{self._root}/{_MARKER}", b"edgepipe's shared cache. It is safe to delete.\n")

    def _give_up(self, error: Exception, writing: bool) -> None:
        reason = "install edgepipe's `s3` extra" if isinstance(error, ImportError) else str(error) or repr(error)
        with self._lock:
            if writing and self._writes:
                self._warn(f"cannot be written ({reason}); if that is intended, set {READ_ONLY}=1")
            elif self._reads and not writing:
                self._warn(f"cannot be used ({reason}), so this run goes on without it")
            self._reads, self._writes = self._reads and writing, False

    def _warn(self, message: str) -> None:
        _log.warning("warning: the shared cache %s %s", self._address, message)


def _shared_key(job: Job) -> str:
    """A key may take its own machine for granted: a wheel, a resolution or a step's output suits only one like it."""
    return digest_of([job.key, system()])
