"""Finds the label of each evaluation file."""

import itertools
import json
import posixpath
import re
from collections.abc import Sequence

from edgepipe.data.classes import class_numbers, read_classes
from edgepipe.data.coco import boxes_from_coco, points_from_coco
from edgepipe.data.naming import match_rows, one_for_each
from edgepipe.data.points import points_from_table
from edgepipe.data.selection import sample_name
from edgepipe.data.tables import Row, read_text
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError
from edgepipe.tasks.catalog import TASKS

# In order of preference.
_LABEL_HEADERS = [
    re.compile(word + ending, re.IGNORECASE)
    for word in ("label", "class", "category", "target")
    for ending in ("s?", "[ _-]?(id|idx|index)", "[ _-]?name")
]


def find_labels(context: Context) -> Made:
    """Writes, for each file in order, its label as text and, for a classifier, as a number; or its `places`."""
    names = [sample_name(member) for member in sorted(context.inputs["files"].files)]
    folders, table = context.values["folders"], context.inputs.get("labels")
    classes = (
        read_classes(context.inputs["classes"].root, context.path("classes")) if "classes" in context.inputs else None
    )
    found: Json = {
        "text": None,
        "numbers": None,
        "from_folders": table is None,
        "class_count": classes and len(classes),
    }
    notes = []
    if table and not table.is_file:
        raise InputError(f"evaluation.labels: {table.root} is not one file; name a table of file names and labels")
    task, for_metrics = context.params["task"], context.params["for_metrics"]
    has_places = TASKS[task].gives_places and context.params["built_in"]
    if table:
        text = read_text(table.root, context.path("labels"))
        if table.root.lower().endswith(".json") and (for_metrics or has_places):
            found["document"] = _document(table.root, text)
        try:
            found["places"] = _places(task, table.root, text, found.get("document"), names) if has_places else None
        except InputError as error:
            if not for_metrics:
                raise
            notes.append(f"evaluation: only your own metrics read the labels: {error}")
        if not (found.get("places") or "document" in found):
            found["text"] = labels_from_table(table.root, text, names)
    elif len(folders) > 1:
        found["text"] = [posixpath.basename(posixpath.dirname(name)) for name in names]
    if not for_metrics:
        found.pop("document", None)
    if found["text"] and task == "classification":
        try:
            found |= class_numbers(found["text"], classes, None if table else folders)
        except InputError as error:
            if table:
                raise InputError(f"{table.root}: {error}") from None
            notes.append(f"evaluation: the sub-folders are not taken as labels: {error}")
    target = context.folder / "labels.json"
    target.write_text(json.dumps(found))
    return Made({OUT: target}, {"notes": notes})


def _document(name: str, text: str) -> Json:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}:{error.lineno}:{error.colno}: {error.msg}; it must be strict JSON") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name} is nested too deeply, or holds an endless number; write it again") from None


def _places(task: str, file: str, text: str, document: Json, names: Sequence[str]) -> list[Json]:
    if document is not None:
        return (boxes_from_coco if task == "detection" else points_from_coco)(file, document, names)
    if task == "detection":
        raise InputError(f"{file}: a detector's labels are one .json file in COCO's format")
    return points_from_table(file, text, names)


def labels_from_table(table: str, text: str, names: Sequence[str]) -> list[str]:
    """Rows for other files are ignored."""
    above, matches, file_column = match_rows(table, text, names)
    column = _label_column(table, above, [row for _, row in matches], file_column)
    return one_for_each(table, names, [(name, row, row.cell(column)) for name, row in matches])


def _label_column(table: str, above: list[Row], matched: list[Row], file_column: int) -> int:
    others = sorted({column for row in matched for column, cell in enumerate(row.cells) if cell} - {file_column})
    for header, row in itertools.product(_LABEL_HEADERS, above):
        if named := [column for column in others if header.fullmatch(row.cell(column))]:
            return named[0]
    # Where the labels' own column is empty, no other one stands in for it.
    for header, (column, cell) in itertools.product(_LABEL_HEADERS, enumerate(above[-1].cells if above else ())):
        if column > file_column and header.fullmatch(cell):
            return column
    if len(others) <= 1:
        return others[0] if others else file_column + 1
    raise InputError(f"{table} has several columns besides the file names; add a header that calls one of them `label`")
