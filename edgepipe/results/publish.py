"""Copies models and steps' outputs from the cache into the results folder."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from edgepipe.engine.files import remove_tree
from edgepipe.engine.locks import hold
from edgepipe.engine.store import Store
from edgepipe.engine.tree import Blob, Tree, blob_of, walk
from edgepipe.errors import InputError


class Publisher:
    def __init__(self, store: Store, staging: Path) -> None:
        self._store, self.staging = store, staging
        self._numbers = itertools.count()

    def holds(self, folder: Path, files: dict[str, Blob]) -> bool:
        return files.items() <= (self._listing(folder) or {}).items()

    def publish(self, folder: Path, files: dict[str, Blob]) -> None:
        """Make `folder` hold these files. A reader never finds a part of one, or old and new ones mixed."""
        present = self._listing(folder)
        if present == files:
            return
        changed = {name: blob for name, blob in files.items() if (present or {}).get(name) != blob}
        in_place = present is not None and present.keys() == files.keys() and len(changed) == 1
        number = str(next(self._numbers))
        tree = Tree(number, {f"{number}/{name}": blob for name, blob in (changed if in_place else files).items()})
        draft = tree.copy_to(self.staging, self._store.locate)
        self._store.confirm_unchanged([tree])
        if in_place:
            (name,) = changed
            os.replace(draft / name, folder / name)
            return
        self.withdraw(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(folder)

    def withdraw(self, folder: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            folder.rename(self.staging / str(next(self._numbers)))

    def _listing(self, folder: Path) -> dict[str, Blob] | None:
        try:
            found = list(walk(os.path.abspath(folder), ""))
        except InputError:
            return None
        return {name[1:]: blob_of(self._store.digests.of(path, status), status) for name, path, status in found}


@contextlib.contextmanager
def open_publisher(store: Store, folder: Path) -> Iterator[Publisher]:
    """One run at a time publishes into `folder`."""
    staging = folder / ".staging"
    with hold(folder, flags=os.O_RDONLY):
        remove_tree(staging)  # what a killed run left
        staging.mkdir()
        try:
            yield Publisher(store, staging)
        finally:
            remove_tree(staging)
