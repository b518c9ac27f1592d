"""Tells samples from the other files that collect in a folder."""

import collections
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from edgepipe.errors import InputError, some_of

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".avif",
    ".gif",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
)
TENSOR_SUFFIXES = (".npy", ".npz")
IMAGES, TENSORS = "images", "tensors"

TRANSFORMS = "transforms"
"""The output beside a file of samples, which says what each was made from."""

_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir"})


@dataclass(frozen=True)
class Sorted:
    kind: str  # images, tensors, or the suffix of the files that the user's function reads
    samples: list[str]
    skipped: list[str]


def _kind(name: str) -> str | None:
    """None for a hidden or system file. The folder that the user named may be hidden itself."""
    if any(part.startswith(".") or part.lower() in _SYSTEM_NAMES for part in name.split("/")[1:]):
        return None
    suffix = posixpath.splitext(name)[1].lower()
    return IMAGES if suffix in IMAGE_SUFFIXES else TENSORS if suffix in TENSOR_SUFFIXES else suffix


def sort_files(section: str, names: Iterable[str], any_kind: bool) -> Sorted:
    """With `any_kind`, the samples are the files of the commonest kind."""
    kinds = {name: _kind(name) for name in sorted(names)}
    counts = collections.Counter(kind for kind in kinds.values() if kind is not None)
    usable = [kind for kind in counts if any_kind or kind in (IMAGES, TENSORS)]
    if not usable:
        held = f"; it holds only {some_of(kinds, 5)}" if kinds else ""
        raise InputError(
            f"{section}: no images and no .npy or .npz tensors{held}. For other files, set `preprocess.function`."
        )
    if not any_kind and len(usable) > 1:
        raise InputError(f"{section}: holds both images and tensors; choose one kind with a glob, such as FOLDER/*.npy")
    chosen = max(
        usable, key=lambda kind: (counts[kind], kind in (IMAGES, TENSORS), kind not in (".txt", ".md", ".csv"))
    )
    return Sorted(
        chosen,
        samples=[name for name, kind in kinds.items() if kind == chosen],
        skipped=[name for name, kind in kinds.items() if kind != chosen],
    )
