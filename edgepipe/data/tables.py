"""Text files that name samples: lists of files, and tables of labels."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from edgepipe.data.kinds import IMAGE_SUFFIXES, TENSOR_SUFFIXES
from edgepipe.errors import InputError

_SUFFIXES = "|".join(map(re.escape, IMAGE_SUFFIXES + TENSOR_SUFFIXES))
_FILE_THEN_REST = re.compile(rf"(.+?(?:{_SUFFIXES})|\S+)(?:\s+(.*))?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_text(name: str, path: Path) -> str:
    from charset_normalizer import from_path

    best = from_path(path).best()
    if best is None:
        raise InputError(f"{name} is not a text file; save it as CSV or plain text, in UTF-8")
    return unicodedata.normalize("NFC", str(best))


def as_path(cell: str) -> str:
    return cell.replace("\\", "/").removeprefix("./")


def split_table(text: str, is_file: Callable[[str], bool]) -> tuple[list[Row], int]:
    """The rows that hold something, and the column of file names: the reading that finds the most of those."""
    readings = [_delimited(text, delimiter) for delimiter in ",;\t|"] + [_spaced(text)]

    def score(rows: list[Row], column: int) -> tuple[int, int, int]:
        names = {row.cell(column) for row in rows if is_file(row.cell(column))}
        # "3,a.jpg" read whole also looks like a file name, so of equal readings the one that splits every row wins.
        return len(names), all(len(row.cells) > 1 for row in rows if row.cell(column) in names), -column

    choices = [
        (rows, column) for rows in readings for column in range(max((len(row.cells) for row in rows), default=1))
    ]
    return max(choices, key=lambda choice: score(*choice))


def _kept(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(row.cells) and not row.cells[0].startswith("# ")]


def _delimited(text: str, delimiter: str) -> list[Row]:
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
