"""Finds the sample that a label is for."""

import collections
import posixpath
import unicodedata
from collections.abc import Sequence
from typing import TypeVar

from edgepipe.data.tables import Row, as_path, split_table
from edgepipe.errors import InputError, some_of

T = TypeVar("T")


def _parts(path: str) -> list[str]:
    return unicodedata.normalize("NFC", as_path(path)).replace("\N{NO-BREAK SPACE}", " ").casefold().split("/")


class Names:
    """A label may give a file's name with or without its folders and its suffix."""

    def __init__(self, names: Sequence[str]) -> None:
        self._by_file_name = collections.defaultdict(list)
        for name in names:
            file_name = _parts(name)[-1]
            for key in {file_name, posixpath.splitext(file_name)[0]}:
                self._by_file_name[key].append(name)

    def __contains__(self, cell: str) -> bool:
        return _parts(cell)[-1] in self._by_file_name

    def named_by(self, cell: str, where: str) -> str | None:
        *folders, file_name = _parts(cell)

        def agrees(name: str) -> bool:
            # From the file outwards, and not as far as the set's own folder, which may have been renamed.
            return all(ours == theirs for ours, theirs in zip(_parts(name)[-2:0:-1], folders[::-1], strict=False))

        hits = list(filter(agrees, self._by_file_name.get(file_name, [])))
        hits = [name for name in hits if _parts(name)[:-1] == folders or _parts(name)[1:-1] == folders] or hits
        if len(hits) > 1:
            raise InputError(f"{where}: {cell} could be {some_of(hits)}; add its folder")
        return next(iter(hits), None)


def match_rows(table: str, text: str, names: Sequence[str]) -> tuple[list[Row], list[tuple[str, Row]], int]:
    """The rows above the first that names a sample, each that does with its sample, and the column of file names."""
    known = Names(names)
    rows, column = split_table(text, known.__contains__)
    matches = [(name, row) for row in rows if (name := known.named_by(row.cell(column), f"{table}:{row.line}"))]
    if not matches:
        raise InputError(
            f"{table} names none of the evaluation files, such as {names[0]}; each row needs a file and a label"
        )
    return rows[: rows.index(matches[0][1])], matches, column


def one_for_each(table: str, names: Sequence[str], labels: list[tuple[str, Row, T]]) -> list[T]:
    """In the order of `names`. An empty label is none."""
    found: dict[str, tuple[Row, T]] = {}
    for name, row, label in labels:
        earlier, other = found.setdefault(name, (row, label))
        if other != label:
            raise InputError(f"{table}:{row.line}: {name} has another label on line {earlier.line}; keep one")
    if unlabelled := [name for name in names if name not in found or not found[name][1]]:
        raise InputError(f"{table} has no label for {some_of(unlabelled, 5)}; add them, or remove the files")
    return [found[name][1] for name in names]
