"""Moves files between two caches in messages of a bounded size. Each is verified as it arrives."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from edgepipe.engine.store import Store
from edgepipe.engine.tree import Blob
from edgepipe.errors import DamagedCacheError

_MESSAGE_BYTES = 16 << 20


class Piece(NamedTuple):
    blob: Blob
    start: int
    size: int


def messages(blobs: Iterable[Blob]) -> Iterator[list[Piece]]:
    message, size = list[Piece](), 0
    for blob in blobs:
        for start in range(0, blob.size or 1, _MESSAGE_BYTES):
            piece = Piece(blob, start, min(_MESSAGE_BYTES, blob.size - start))
            if size + piece.size > _MESSAGE_BYTES:
                yield message
                message, size = [], 0
            message.append(piece)
            size += piece.size
    if message:
        yield message


def read(store: Store, message: list[Piece]) -> list[bytes]:
    contents = []
    for piece in message:
        with open(store.locate(piece.blob), "rb") as file:
            file.seek(piece.start)
            contents.append(file.read(piece.size))
    return contents


def write(store: Store, transfer: str, message: list[Piece], contents: list[bytes]) -> None:
    """`transfer` names the messages that belong together, which must come in order."""
    draft = os.path.join(store.lease.folder, f"transfer-{transfer}")
    for piece, content in zip(message, contents, strict=True):
        with open(draft, "ab" if piece.start else "wb") as file:
            file.write(content)
        if piece.start + piece.size == piece.blob.size and not store.receive(draft, piece.blob):
            raise DamagedCacheError("a file changed on its way between two hosts; run again")
