"""Files and folders, named by their content."""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from edgepipe.engine.task import Json
from edgepipe.errors import InputError

# Tools rewrite these on their own, which would make every run look like a change.
_IGNORED_FOLDERS = frozenset({".git", "__pycache__"})


class Blob(NamedTuple):
    digest: str  # SHA-256
    size: int
    executable: bool = False


@dataclass(frozen=True, slots=True)
class Tree:
    """One file or one folder. Each key of `files` is a path that starts with `root`, its name."""

    root: str
    files: dict[str, Blob]

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return cls(data["root"], {name: Blob(*blob) for name, blob in data["files"].items()})

    def to_json(self) -> Json:
        return {"root": self.root, "files": self.files}

    @property
    def is_file(self) -> bool:
        return self.root in self.files

    @property
    def is_safe(self) -> bool:
        """Whether its names stay inside a folder. For one that another machine wrote."""
        parts = {part for name in (self.root, *self.files) for part in name.split("/")}
        return parts.isdisjoint(("", "..")) and all(blob.digest.isalnum() for blob in self.files.values())

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.files.values())

    @property
    def digest(self) -> str:
        return digest_of(self.to_json())

    @property
    def content_digest(self) -> str:
        """What `sha256sum` prints for a tree of one file; otherwise the digest of the listing."""
        return next(iter(self.files.values())).digest if len(self.files) == 1 else self.digest

    def copy_to(self, folder: Path, locate: Callable[[Blob], Path]) -> Path:
        """Write a copy, never a link, so that nothing done to it can reach the original."""
        made: set[str] = set()
        if not self.files:
            (folder / self.root).mkdir(parents=True)
        for name, blob in self.files.items():
            target = os.path.join(folder, name)
            if (parent := os.path.dirname(target)) not in made:
                os.makedirs(parent, exist_ok=True)
                made.add(parent)
            shutil.copyfile(locate(blob), target)
            if blob.executable:
                os.chmod(target, 0o755)
        return folder / self.root


def blobs_of(trees: dict[str, Tree]) -> list[Blob]:
    return [blob for tree in trees.values() for blob in tree.files.values()]


def digest_of(data: Json) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, allow_nan=False).encode()).hexdigest()


def digest_of_file(path: str | Path) -> str:
    with open(path, "rb", buffering=0) as file:
        digest = hashlib.sha256()
        while chunk := file.read(1 << 18):
            digest.update(chunk)
        return digest.hexdigest()


def walk(path: str, name: str, above: tuple[tuple[int, int], ...] = ()) -> Iterator[tuple[str, str, os.stat_result]]:
    """The name in the tree, path and status of each regular file at or under `path`. Follows links."""
    try:
        status = os.stat(path)
        identity = (status.st_dev, status.st_ino)
        entries = sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) and identity not in above else []
    except OSError as error:
        reason = "it is a link to nothing; fix or remove it" if os.path.islink(path) else error.strerror
        raise InputError(f"cannot read {name}: {reason}") from None
    if stat.S_ISREG(status.st_mode):
        yield name, path, status
    for entry in entries:
        if entry not in _IGNORED_FOLDERS:
            yield from walk(os.path.join(path, entry), f"{name}/{entry}", (*above, identity))


def blob_of(digest: str, status: os.stat_result) -> Blob:
    return Blob(digest, status.st_size, bool(status.st_mode & stat.S_IXUSR))
