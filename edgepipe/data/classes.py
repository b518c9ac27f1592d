"""Labels to class numbers."""

import collections
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from edgepipe.data.tables import DELIMITERS, Row, delimited, read_text
from edgepipe.engine.task import Json
from edgepipe.errors import InputError, unknown

_NUMBER = re.compile(r"[0-9]{1,18}([.,][0-9]{1,18})?([eE]\+?0?[0-9])?")  # numpy.savetxt writes 1.20e+01
_ID = re.compile(r"([0-9]+)[\s:,].+|.+")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,]000")
_NAME_HEADER = re.compile(r"(display|class|label|category)[ _-]?name|name|class|label|category", re.IGNORECASE)
_STRUCTURED = (".json", ".yaml", ".yml", ".pbtxt", ".py", ".xml")
_IDENTIFIED = re.compile(r"(n\d{8}|\d+)[\s:,]+(.+)")


def read_classes(name: str, path: Path) -> list[str]:
    text = read_text(name, path, max_mb=16).replace("\N{NO-BREAK SPACE}", " ")
    lines = [line.strip() for line in text.strip().split("\n")]
    if lines == [""]:
        raise InputError(f"{name} is empty; write one class name on each line")
    if name.lower().endswith(_STRUCTURED) or re.match(r"""[{\[]\s*["'\d].*[,:]""", "".join(lines[:2])):
        raise InputError(f"{name} is no plain list; write one class name on each line, or a CSV of numbers and names")
    for delimiter in DELIMITERS:
        if numbered := _from_table(name, delimited(text, delimiter)):
            return numbered
    lines = [re.sub(r'^"(.+)"$', r"\1", line) for line in lines]  # as a spreadsheet saves a name with a comma
    # A bare number is a name, such as a digit.
    if numbered := _by_number([(_ID.sub(r"\1", line), line) for line in lines if line]):
        return numbered
    if "" in lines:
        line = text[: -len(text.lstrip())].count("\n") + lines.index("") + 1
        raise InputError(f"{name}:{line}: a blank line or a title would shift every later class; remove or name it")
    return lines


def _by_number(classes: list[tuple[str, str]]) -> list[str] | None:
    """Where they count from 0 or 1 without a gap, in any order."""
    stated = {number: line for cell, line in classes if (number := _number(cell)) is not None}
    if stated and len(stated) == len(classes) == max(stated) - min(stated) + 1 and min(stated) <= 1:
        return [stated[number] for number in sorted(stated)]
    return None


def _from_table(file: str, rows: list[Row]) -> list[str] | None:
    """Numbers beside names, below any title and header."""
    has_header = False
    for column in (0, 1):
        first = next((index for index, row in enumerate(rows) if _number(row.cell(column)) is not None), len(rows))
        header, body = rows[:first][-1:], rows[first:]
        named = [index for row in header for index, cell in enumerate(row.cells) if _NAME_HEADER.fullmatch(cell)]
        named = [index for index in named if index != column][:1]
        names = [", ".join(filter(None, map(row.cell, named) if named else _but(row, column))) for row in body]
        numbers = [row.cell(column) for row in body]
        # One row with a number proves nothing: it may be the name "1,2-diol".
        if all(names) and len(body) > first * (not named):
            classes = [(number, f"{_number(number)} {name}") for number, name in zip(numbers, names, strict=True)]
            if found := _by_number(classes):
                return found
        has_header |= bool(named and body)
    if has_header:
        raise InputError(f"{file}: each row below the header needs a name, and a number from 0 or 1 on, with no gap")
    return None


def _but(row: Row, column: int) -> list[str]:
    return row.cells[:column] + row.cells[column + 1 :]


def _number(cell: str) -> int | None:
    """A whole one, however it is written."""
    value = Decimal(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None
    return int(value) if value is not None and value % 1 == 0 else None


def shown_names(classes: list[str]) -> list[str]:
    """Without their ids, if every line has one. Otherwise a number belongs to the name, as in "50 km/h"."""
    names = [match[2] for line in classes if (match := _IDENTIFIED.fullmatch(line))]
    return names if len(set(names)) > 1 and len(names) == len(classes) else classes


def output_names(classes: list[str], outputs: int, label_offset: int | None) -> list[str]:
    """A name for each of a classifier's outputs. By custom, a background class comes first."""
    if abs(outputs - len(classes)) > 1:
        raise InputError(f"model.classes names {len(classes)} classes, but the model has {outputs} outputs")
    names = shown_names(classes)
    return [*names, "background"][:outputs] if label_offset == 0 else ["background", *names][-outputs:]


def assumed_order(classes: list[str], outputs: int, label_offset: int | None) -> str | None:
    """What `output_names` takes for granted."""
    extra = outputs - len(classes)
    if not extra or label_offset in (0, extra) or (extra < 0 and "background" in classes[0].casefold()):
        return None
    guess = "its first output is taken for a background" if extra > 0 else f'the first, "{classes[0]}", is dropped'
    return (
        f"model.classes names {len(classes)} classes and the model has {outputs} outputs, so {guess}. If the extra one "
        "is the last, set `evaluation.label_offset: 0`; or give each output one name"
    )


def find_classes(names: Iterable[str], classes: list[str]) -> list[int | None]:
    """The number of each name that stands for one class."""
    lookup = _lookup(classes)
    return [min(found) if len(found := lookup.get(_key(name), ())) == 1 else None for name in names]


def class_numbers(labels: list[str], classes: list[str] | None, folders: list[str] | None) -> Json:
    """Labels are names from the class list, numbers, or else folder names in sorted order."""
    numbers = find_classes(labels, classes or [])
    unnamed = [label for label, number in zip(labels, numbers, strict=True) if number is None]
    if not unnamed:
        return {"numbers": numbers}
    order = {folder: number for number, folder in enumerate(folders or [])}
    in_order = [order[label] for label in labels] if folders else None
    if None not in (numbers := list(map(_number, labels))):
        # Three decimals are a format only where every label has them.
        doubtful = list(filter(_THOUSANDS.fullmatch, labels))
        if doubtful and not all(re.fullmatch(r"\d+[.,]000", label) for label in labels):
            raise InputError(f'"{doubtful[0]}" could be thousands or decimals; write class numbers with digits alone')
        # Training tools sort folders as text, so that 10 comes before 2.
        return {"numbers": numbers, "in_text_order": in_order}
    if folders and not classes:
        return {"numbers": in_order, "class_count": len(folders)}
    label = next((label for label in unnamed if _number(label) is None), None)
    if label is None:
        raise InputError(f'"{unnamed[0]}" is a number among names; use class names only, or numbers only')
    if _key(label) in _lookup(classes or []):
        raise InputError(f'"{label}" names several classes; use class numbers as labels')
    if classes:
        raise InputError(unknown("class", label, classes))
    raise InputError(f'"{label}" is not a class number; to use names, list them in a file as `model.classes`')


def _key(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _lookup(classes: list[str]) -> dict[str, set[int]]:
    """A line such as "n01440764 tench, Tinca tinca" is known whole, by its id, and by each of its names."""
    partial, whole = collections.defaultdict(set), collections.defaultdict(set)
    for number, line in enumerate(classes):
        whole[_key(line)].add(number)
        identified = _IDENTIFIED.fullmatch(line)
        for name in [identified[1], identified[2], *identified[2].split(",")] if identified else line.split(","):
            partial[_key(name)].add(number)
    return partial | whole
