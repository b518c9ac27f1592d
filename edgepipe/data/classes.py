"""Labels to class numbers."""

import collections
import re
from pathlib import Path

from edgepipe.data.tables import read_text
from edgepipe.engine.task import Json
from edgepipe.errors import InputError, unknown


def read_classes(name: str, path: Path) -> list[str]:
    lines = [line.strip() for line in read_text(name, path).strip().splitlines()]
    if not lines:
        raise InputError(f"{name} is empty; write one class name on each line")
    if "" in lines:
        raise InputError(f"{name}:{lines.index('') + 1}: a blank line would shift every later class; remove or name it")
    return lines


def class_numbers(labels: list[str], classes: list[str] | None, folders: list[str] | None) -> Json:
    """Labels are names from the class list, numbers, or else folder names in sorted order."""
    lookup = _lookup(classes or [])
    if all(len(lookup.get(_key(label), ())) == 1 for label in set(labels)):
        return {"numbers": [min(lookup[_key(label)]) for label in labels], "by_name": True}
    if all(re.fullmatch(r"\d+([.,]0+)?", label) for label in labels):
        return {"numbers": [int(re.split(r"[.,]", label)[0]) for label in labels], "by_name": False}
    if classes:
        label = next(label for label in labels if len(lookup.get(_key(label), ())) != 1 and not label.isdigit())
        if _key(label) in lookup:
            raise InputError(f'"{label}" names several classes; use class numbers as labels')
        raise InputError(unknown("class", label, classes))
    if folders:
        order = {folder: number for number, folder in enumerate(folders)}
        return {"numbers": [order[label] for label in labels], "by_name": True, "class_count": len(folders)}
    example = next(label for label in labels if not label.isdigit())
    raise InputError(f'"{example}" is not a class number; to use names, list them in a file as `model.classes`')


def _key(name: str) -> str:
    return name.casefold().replace("_", " ").strip()


def _lookup(classes: list[str]) -> dict[str, set[int]]:
    """A line such as "n01440764 tench, Tinca tinca" is known whole, by its id, and by each of its names."""
    partial, whole = collections.defaultdict(set), collections.defaultdict(set)
    for number, line in enumerate(classes):
        whole[_key(line)].add(number)
        identified = re.fullmatch(r"(n\d{8}|\d+)[\s:,]+(.+)", line)
        for name in [identified[1], identified[2], *identified[2].split(",")] if identified else line.split(","):
            partial[_key(name)].add(number)
    return partial | whole
