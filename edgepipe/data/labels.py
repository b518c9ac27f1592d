"""Finds the label of each evaluation file."""

import collections
import itertools
import json
import posixpath
import re
import unicodedata
from collections.abc import Sequence

from edgepipe.data.classes import class_numbers, read_classes
from edgepipe.data.selection import sample_name
from edgepipe.data.tables import Row, as_path, read_text, split_table
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError, some_of

# In order of preference.
_LABEL_HEADERS = [
    re.compile(word + ending, re.IGNORECASE)
    for word in ("label", "class", "category", "target")
    for ending in ("s?", "[ _-]?(id|idx|index)", "[ _-]?name")
]


def find_labels(context: Context) -> Made:
    """Writes, for each file in order, its label as text and, for a classifier, as a number."""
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
    if table and table.root.lower().endswith(".json") and context.params["for_metrics"]:
        found["document"] = _document(table.root, read_text(table.root, context.path("labels")))
    elif table:
        found["text"] = labels_from_table(table.root, read_text(table.root, context.path("labels")), names)
    elif len(folders) > 1:
        found["text"] = [posixpath.basename(posixpath.dirname(name)) for name in names]
    if found["text"] and context.params["classifies"]:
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
        raise InputError(f"{name}:{error.lineno}:{error.colno}: {error.msg}") from None


def _parts(path: str) -> list[str]:
    return unicodedata.normalize("NFC", as_path(path)).casefold().split("/")


def labels_from_table(table: str, text: str, names: Sequence[str]) -> list[str]:
    """A row may give a file's name with or without its folders and its suffix. Rows for other files are ignored."""
    by_file_name = collections.defaultdict(list)
    for name in names:
        file_name = _parts(name)[-1]
        for key in {file_name, posixpath.splitext(file_name)[0]}:
            by_file_name[key].append(name)
    rows, file_column = split_table(text, lambda cell: _parts(cell)[-1] in by_file_name)
    matches = [(row, hits) for row in rows if (hits := _named_by(row.cell(file_column), by_file_name))]
    if not matches:
        raise InputError(
            f"{table} names none of the evaluation files, such as {names[0]}; each row needs a file and a label"
        )
    label_column = _label_column(table, rows, [row for row, _ in matches], file_column)
    labels: dict[str, Row] = {}
    for row, hits in matches:
        if len(hits) > 1:
            raise InputError(f"{table}:{row.line}: {row.cell(file_column)} could be {some_of(hits)}; add its folder")
        earlier = labels.setdefault(hits[0], row)
        if earlier.cell(label_column) != row.cell(label_column):
            raise InputError(f"{table}:{row.line}: {hits[0]} has another label on line {earlier.line}; keep one")
    if unlabelled := [name for name in names if name not in labels or not labels[name].cell(label_column)]:
        raise InputError(f"{table} has no label for {some_of(unlabelled, 5)}; add them, or remove the files")
    return [labels[name].cell(label_column) for name in names]


def _named_by(cell: str, by_file_name: dict[str, list[str]]) -> list[str]:
    *folders, file_name = _parts(cell)

    def agrees(name: str) -> bool:
        # From the file outwards, and not as far as the set's own folder, which may have been renamed.
        return all(ours == theirs for ours, theirs in zip(_parts(name)[-2:0:-1], folders[::-1], strict=False))

    hits = list(filter(agrees, by_file_name.get(file_name, [])))
    return [name for name in hits if _parts(name)[:-1] == folders or _parts(name)[1:-1] == folders] or hits


def _label_column(table: str, rows: list[Row], matched: list[Row], file_column: int) -> int:
    others = sorted({column for row in matched for column, cell in enumerate(row.cells) if cell} - {file_column})
    if len(others) <= 1:
        return others[0] if others else file_column + 1
    for header, row in itertools.product(_LABEL_HEADERS, rows[: rows.index(matched[0])]):
        if named := [column for column in others if header.fullmatch(row.cell(column))]:
            return named[0]
    raise InputError(f"{table} has several columns besides the file names; add a header that calls one of them `label`")
