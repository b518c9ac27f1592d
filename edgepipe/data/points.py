"""Landmarks from a table: on each row a file, and x and y of each point."""

import math
import re
from collections.abc import Sequence

from edgepipe.data.naming import match_rows, one_for_each
from edgepipe.data.tables import Row
from edgepipe.engine.task import Json
from edgepipe.errors import InputError

_AXIS = re.compile(r"(?<![a-z])[xy](?![a-z])|(?<=[a-z])[XY](?![a-z])")
_NO_VALUE = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")


def points_from_table(table: str, text: str, names: Sequence[str]) -> list[Json]:
    above, matches, file_column = match_rows(table, text, names)
    rows = [(name, Row(row.line, _cells(row, file_column))) for name, row in matches]
    used = {column for _, row in rows for column, cell in enumerate(row.cells) if cell} - {file_column}
    width = max(used, default=0) + 1
    named = next(filter(None, (_named_columns(row, file_column, width) for row in reversed(above))), None)
    _refuse_thousands(table, [row for _, row in rows], {each for pair in named for each in pair} if named else used)
    labels = []
    for name, row in rows:
        columns = [column for column in sorted(used) if column < len(row.cells)]
        if not named and len(columns) % 2:
            raise InputError(
                f"{table}:{row.line}: expected x and y for each point, not {len(columns)} values; where there are "
                "other columns too, add a header that calls the points x0, y0, x1 and so on"
            )
        pairs = named or zip(columns[::2], columns[1::2], strict=True)
        points = [_point(f"{table}:{row.line}", [row.cell(x), row.cell(y)]) for x, y in pairs]
        labels.append((name, row, points if any(points) else []))
    return [{"points": points} for points in one_for_each(table, names, labels)]


def _refuse_thousands(table: str, rows: list[Row], columns: set[int]) -> None:
    """A comma is a decimal one, unless every comma could as well part thousands."""
    commas = [(row.line, row.cell(column)) for row in rows for column in sorted(columns) if "," in row.cell(column)]
    if commas and all(re.fullmatch(r"[1-9],\d{3}", cell) for _, cell in commas):
        line, cell = commas[0]
        raise InputError(f'{table}:{line}: "{cell}" could be thousands or decimals; save the table without the comma')


def _cells(row: Row, file_column: int) -> list[str]:
    """In a table with spaces for delimiters, all that follows the file is one cell."""
    is_spaced = len(row.cells) == 2 and file_column == 0
    return [row.cells[0], *re.split(r"\s*[\s;]\s*|,\s+", row.cells[1])] if is_spaced else row.cells


def _named_columns(header: Row, file_column: int, width: int) -> list[tuple[int, int]]:
    """The columns of each point, whose names differ only in x and y. Numbered points go by their numbers."""
    cells = _cells(header, file_column)
    if file_column == 0 and len(cells) == width - 1 and _axis(cells[0]):
        cells = ["", *cells]  # as in CelebA, whose header has no name for the files
    found: dict[str, dict[str, list[int]]] = {}
    for column, cell in enumerate(cells):
        if column != file_column and (axis := _axis(cell)):
            point = (cell[: axis.start()] + cell[axis.end() :]).casefold()
            found.setdefault(point, {"x": [], "y": []})[axis[0].lower()].append(column)
    points = list(found)
    if len({re.sub(r"\d+", "0", point) for point in points}) == 1:
        points.sort(key=lambda point: list(map(int, re.findall(r"\d+", point))))
    return [pair for point in points for pair in zip(found[point]["x"], found[point]["y"], strict=False)]


def _axis(cell: str) -> re.Match[str] | None:
    return _AXIS.search(cell.lower()) or _AXIS.search(cell)


def _point(where: str, cells: list[str]) -> list[float] | None:
    if all(cell.casefold() in _NO_VALUE for cell in cells):
        return None
    point = []
    for cell in cells:
        try:
            point.append(float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")))
        except ValueError:
            point.append(math.nan)
        if not math.isfinite(point[-1]):
            raise InputError(
                f'{where}: "{cell}" is not a coordinate; write a plain number, or leave both x and y empty'
            )
    return point
