"""One source of a data set to its files: an archive is unpacked, and a list is followed."""

import posixpath
import re

from edgepipe.data.kinds import IMAGE_SUFFIXES, TENSOR_SUFFIXES
from edgepipe.data.tables import as_path, read_text, split_table
from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT, Kind, Output, Task
from edgepipe.engine.tree import Blob, Tree
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.sources.archives import SUFFIXES as ARCHIVE_SUFFIXES
from edgepipe.sources.source import Source
from edgepipe.sources.tasks import fetch, source_id

_LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv")


def listing_tasks(source: Source, vault: Vault, after: tuple[str, ...]) -> tuple[Output, list[Task]]:
    files, tasks = fetch(source, vault, after)
    params = {"source": source.conceal(vault), "files": [files.task, files.name]}
    task = Task(source_id("list", source), f"{__name__}:list_files", Kind.PROBE, params, inputs={"files": files})
    return Output(task.id), [*tasks, task]


def list_files(probe: Probe) -> Result:
    tree, source = probe.inputs["files"], Source.reveal(probe.params["source"], probe.host.vault)
    if tree.is_file and tree.root.lower().endswith(ARCHIVE_SUFFIXES):
        inputs = {"archive": Output(*probe.params["files"])}
        return Result(then=(Task(source_id("unpack", source), "edgepipe.sources.archives:unpack", inputs=inputs),))
    if tree.is_file and tree.root.lower().endswith(_LIST_SUFFIXES):
        return Result(then=_follow(source, read_text(tree.root, probe.path("files")), probe.host.vault))
    return Result({OUT: tree})


def _follow(source: Source, text: str, vault: Vault) -> tuple[Task, ...]:
    known = any(suffix in text.lower() for suffix in IMAGE_SUFFIXES + TENSOR_SUFFIXES)

    def is_file(cell: str) -> bool:
        return (
            cell.lower().endswith(IMAGE_SUFFIXES + TENSOR_SUFFIXES)
            if known
            else bool(re.search(r"\.[A-Za-z]\w*$", cell))
        )

    rows, column = split_table(text, is_file)
    first = next((row.line for row in rows if is_file(row.cell(column))), None)
    if first is None:
        raise InputError(f"{source} names no files; write one path on each line, starting from the list's folder")
    inputs, tasks = {}, []
    for row in rows:
        if is_file(row.cell(column)):
            path = as_path(row.cell(column))
            inputs[path], fetching = fetch(source.beside(path, f"{source.shown}:{row.line}"), vault)
            tasks += fetching
        elif row.line > first:  # above that are a title and a header
            raise InputError(
                f"{source.shown}:{row.line}: expected the name of an image or a tensor; fix or remove the line"
            )
    return (
        *tasks,
        Task(source_id("join", source), f"{__name__}:join", Kind.PROBE, {"root": source.file_name}, inputs=inputs),
    )


def join(probe: Probe) -> Result:
    root = probe.params["root"]
    files: dict[str, Blob] = {}
    for path, tree in probe.inputs.items():
        parts = [
            "_" if part == ".." else part for part in posixpath.dirname(posixpath.normpath(path)).split("/") if part
        ]
        files |= {"/".join([root, *parts, name]): blob for name, blob in tree.files.items()}
    return Result({OUT: Tree(root, files)})
