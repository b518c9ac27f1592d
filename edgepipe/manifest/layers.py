"""Joins a manifest with what it extends, the local override file and --set."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

from edgepipe.errors import InputError
from edgepipe.manifest.nodes import (
    Items,
    Keys,
    ManifestError,
    Mark,
    Node,
    Origin,
    Problem,
    Table,
    Text,
    problem_at,
    table,
)
from edgepipe.manifest.parser import parse, parse_file
from edgepipe.manifest.variables import Variables

LOCAL_FILE = "edgepipe.local.yaml"
_LOCAL_KEYS = ("devices", "sdks")
_MAX_EXTENDS = 32

SHORT_FORMS: dict[Keys, str] = {
    ("model",): "source",
    ("model", "task"): "name",
    ("calibration",): "source",
    ("evaluation",): "source",
    ("quantize",): "method",
    ("devices", "*"): "url",
}
"""The key that a bare value stands for, so that overriding another key keeps it."""


def read_layers(path: Path, settings: Sequence[str], variables: Variables, problems: list[Problem]) -> Table:
    root = _with_parents(path, (), variables, problems)
    if local := _find_local_file(path):
        root = _merge_tables(root, _local_overrides(local, problems), ())
    for setting in settings:
        root = _merge_tables(root, _parse_setting(setting, problems), ())
    return root


def _with_parents(path: Path, children: tuple[Path, ...], variables: Variables, problems: list[Problem]) -> Table:
    root = parse_file(path, problems)
    chain = (*children, path)
    base = table([], root.mark)
    extends = root.get("extends")
    for name in extends if isinstance(extends, Items) else [extends] if extends is not None else []:
        if not isinstance(name, Text):
            raise ManifestError([*problems, problem_at(root, ("extends",), "expected a file, or a list of files")])
        parent = path.parent / os.path.expanduser(variables.expand(name, ("extends",)))
        if not parent.is_file():
            fault = f"no such file: {parent}"
        elif any(parent.samefile(child) for child in chain):
            fault = "these files extend each other: " + " -> ".join(map(str, (*chain, parent)))
        elif len(chain) >= _MAX_EXTENDS:
            fault = f"a chain may hold {_MAX_EXTENDS} files"
        else:
            base = _merge_tables(base, _with_parents(parent, chain, variables, problems), ())
            continue
        raise ManifestError([*problems, Problem(name.mark, f"extends: {fault}")])
    root.pop("extends", None)
    merged = _merge_tables(base, root, ())
    merged.mark = root.mark
    return merged


def _find_local_file(manifest: Path) -> Path | None:
    for folder in Path(os.path.abspath(manifest)).parents:
        if (folder / LOCAL_FILE).is_file():
            return Path(os.path.relpath(folder / LOCAL_FILE))
    return None


def _local_overrides(path: Path, problems: list[Problem]) -> Table:
    root = parse_file(path, problems)
    for key in [key for key in root if key not in _LOCAL_KEYS]:
        message = "this file may set only devices and sdks, so that everyone measures the same thing"
        problems.append(problem_at(root, (key,), message, on_key=True))
        del root[key]
    return root


def _parse_setting(setting: str, problems: list[Problem]) -> Table:
    path, equals, value = setting.partition("=")
    keys = next(csv.reader([path.strip().replace("\n", " ")], delimiter="."), [])
    if not (equals and keys and all(keys)):
        raise InputError(f"--set {setting}: expected KEY=VALUE, as in --set benchmark.processes=5")
    origin = Origin(f"--set {path}", Path.cwd())
    node = parse(os.fsencode(value), origin, problems)
    for key in reversed(keys[1:]):
        node = table([(key, node)], Mark(origin, 1, 1))
    return table([(keys[0], node)], Mark(origin, 1, 1))


def _merge_tables(base: Table, over: Table, keys: Keys) -> Table:
    merged = table(base.items(), base.mark)
    for key, value in over.items():
        if isinstance(value, Table) and isinstance(long := _long_form(base.get(key), (*keys, key)), Table):
            merged[key] = _merge_tables(long, value, (*keys, key))
        else:
            if value is None:
                merged.pop(key, None)  # with no value to point at, a message needs this key's own position
            merged[key] = value
    return merged


def _long_form(node: Node, keys: Keys) -> Node:
    if node is None or isinstance(node, Table):
        return node
    if keys == ("runtimes",):
        names = node if isinstance(node, Items) else [node]
        return table([(name, None) for name in names if isinstance(name, Text)], node.mark)
    key = SHORT_FORMS.get(keys) or SHORT_FORMS.get((*keys[:-1], "*"))
    return table([(key, node)], node.mark) if key else node
