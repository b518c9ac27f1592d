"""Labels to class numbers."""

import collections
import re
from collections.abc import Iterable
from pathlib import Path

from edgepipe.data.tables import read_text
from edgepipe.engine.task import Json
from edgepipe.errors import InputError, unknown

_NUMBER = re.compile(r"[0-9]+([.,]0+)?")
_IDENTIFIED = re.compile(r"(n\d{8}|\d+)[\s:,]+(.+)")


def read_classes(name: str, path: Path) -> list[str]:
    lines = [line.strip() for line in read_text(name, path).strip().splitlines()]
    if not lines:
        raise InputError(f"{name} is empty; write one class name on each line")
    if "" in lines:
        raise InputError(f"{name}:{lines.index('') + 1}: a blank line would shift every later class; remove or name it")
    stated = {int(match[1]): line for line in lines if (match := re.match(r"([0-9]+)[\s:,]", line))}
    if len(stated) == len(lines) and min(stated) <= 1 and max(stated) - min(stated) == len(lines) - 1:
        return [stated[number] for number in sorted(stated)]  # numbered lines, in any order
    return lines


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
    if all(map(_NUMBER.fullmatch, labels)):
        # Training tools sort folders as text, so that 10 comes before 2.
        return {"numbers": [int(re.split(r"[.,]", label)[0]) for label in labels], "in_text_order": in_order}
    if folders and not classes:
        return {"numbers": in_order, "class_count": len(folders)}
    label = next((label for label in unnamed if not _NUMBER.fullmatch(label)), None)
    if label is None:
        raise InputError(f'"{unnamed[0]}" is a number among names; use class names only, or numbers only')
    if _key(label) in _lookup(classes or []):
        raise InputError(f'"{label}" names several classes; use class numbers as labels')
    if classes:
        raise InputError(unknown("class", label, classes))
    raise InputError(f'"{label}" is not a class number; to use names, list them in a file as `model.classes`')


def _key(name: str) -> str:
    return name.casefold().replace("_", " ").strip()


def _lookup(classes: list[str]) -> dict[str, set[int]]:
    """A line such as "n01440764 tench, Tinca tinca" is known whole, by its id, and by each of its names."""
    partial, whole = collections.defaultdict(set), collections.defaultdict(set)
    for number, line in enumerate(classes):
        whole[_key(line)].add(number)
        identified = _IDENTIFIED.fullmatch(line)
        for name in [identified[1], identified[2], *identified[2].split(",")] if identified else line.split(","):
            partial[_key(name)].add(number)
    return partial | whole
