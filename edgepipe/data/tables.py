"""Text files that name samples: lists of files, and tables of labels."""

import collections
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from edgepipe.data.kinds import IMAGE_SUFFIXES, TENSOR_SUFFIXES
from edgepipe.errors import InputError

MAX_TEXT_MB = 500  # COCO's training labels are 470 MB
DELIMITERS = ",;\t|"

_SUFFIXES = "|".join(map(re.escape, IMAGE_SUFFIXES + TENSOR_SUFFIXES))
_FILE_THEN_REST = re.compile(rf"(.+?(?:{_SUFFIXES})|\S+)(?:\s+(.*))?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_text(name: str, path: Path, max_mb: int = MAX_TEXT_MB) -> str:
    """With \\n at the end of each line."""
    import chardet

    if path.stat().st_size > max_mb * 1e6:
        raise InputError(f"{name} is not a text file of at most {max_mb} MB; check that it is the file that you meant")
    content = path.read_bytes()
    # Plain ASCII can pass for either of the two that are left out.
    encoding = chardet.detect(content, max_bytes=len(content) + 1, exclude_encodings=("utf-7", "hz"))["encoding"]
    if encoding is None:
        raise InputError(f"{name} is not a text file; save it as plain text or CSV, in UTF-8")
    return unicodedata.normalize("NFC", io.TextIOWrapper(io.BytesIO(content), encoding, "replace").read())


def as_path(cell: str) -> str:
    return cell.replace("\\", "/").removeprefix("./")


def split_table(text: str, is_file: Callable[[str], bool]) -> tuple[list[Row], int]:
    """The rows that hold something, and the column of file names: the reading that finds the most of those."""

    def choices(rows: list[Row]) -> Iterator[tuple[tuple[int, bool, int], list[Row], int]]:
        names = collections.defaultdict[int, set[str]](set, {0: set()})
        for row in rows:
            for column, cell in enumerate(row.cells):
                if is_file(cell):
                    names[column].add(cell)
        # "3,a.jpg" read whole also looks like a file name, so of equal readings the one that splits every row wins.
        splits = not any(len(row.cells) == 1 and row.cells[0] in names[0] for row in rows)
        return (((len(found), column > 0 or splits, -column), rows, column) for column, found in names.items())

    readings = itertools.chain((delimited(text, each) for each in DELIMITERS), [_spaced(text)])
    return max((each for rows in readings for each in choices(rows)), key=lambda choice: choice[0])[1:]


def _kept(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(row.cells) and not row.cells[0].startswith("# ")]


def delimited(text: str, delimiter: str) -> list[Row]:
    if delimiter not in text:
        return []
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        return _kept([Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader])
    except csv.Error:
        return []


def _spaced(text: str) -> list[Row]:
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.startswith("#") and (match := _FILE_THEN_REST.fullmatch(line.strip().strip('"'))):
            rows.append(Row(number, [cell for cell in match.groups() if cell]))
    return _kept(rows)
