"""Joins a manifest with what it extends, a pipeline's overrides, the local override file and --set."""

import csv
import itertools
import os
from collections.abc import Iterator, Sequence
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
    text,
)
from edgepipe.manifest.parser import MAX_DEPTH, parse, parse_file
from edgepipe.manifest.variables import Variables

LOCAL_FILE = "edgepipe.local.yaml"
_LOCAL_KEYS = ("devices", "sdks")
MAX_EXTENDS = 100  # in all, since files that each name two would double at every level

SHORT_FORMS: dict[Keys, str] = {
    ("model",): "source",
    ("model", "task"): "name",
    ("calibration",): "source",
    ("evaluation",): "source",
    ("quantize",): "method",
    ("devices", "*"): "url",
    ("schedule",): "cron",
}
"""The key that a bare value stands for, so that overriding another key keeps it."""


def overridden(
    path: Path, root: Table, overlays: Sequence[Table], settings: Sequence[str], problems: list[Problem]
) -> tuple[Table, list[str]]:
    """Also returns the dotted keys that the `settings` have set."""
    local = [_local_overrides(file, problems)] if (file := _find_local_file(path)) else []
    stated = [_parse_setting(setting, problems) for setting in settings]
    for layer in (*overlays, *local, *stated):
        root = _merge_tables(root, layer, ())
    return root, sorted({key for layer in stated for key in _keys_set(layer)})


def _keys_set(layer: Table) -> Iterator[str]:
    for key, value in layer.items():
        yield from (f"{key}.{inner}" for inner in _keys_set(value)) if isinstance(value, Table) else [str(key)]


def read_with_parents(path: Path, variables: Variables, problems: list[Problem]) -> Table:
    return _extended((path,), variables, problems, itertools.count(1))


def _extended(chain: tuple[Path, ...], variables: Variables, problems: list[Problem], count: Iterator[int]) -> Table:
    root = parse_file(path := chain[-1], problems)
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
        elif next(count) > MAX_EXTENDS:
            fault = f"a manifest may extend {MAX_EXTENDS} files in all"
        else:
            base = _merge_tables(base, _extended((*chain, parent), variables, problems, count), ())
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
    if not (equals and all(_split(path))):
        raise InputError(f"--set {setting}: expected KEY=VALUE, as in --set benchmark.processes=5")
    origin = Origin(f"--set {path}", Path.cwd())
    return nested(text(path, Mark(origin, 1, 1)), parse(os.fsencode(value), origin, problems))


def nested(dotted_key: str, node: Node) -> Table:
    assert isinstance(dotted_key, Text)
    first, *rest = _split(dotted_key)
    if len(rest) > MAX_DEPTH:
        raise ManifestError([Problem(dotted_key.mark, f"nested more than {MAX_DEPTH} levels deep")])
    for key in reversed(rest):
        node = table([(key, node)], dotted_key.mark)
    return table([(first, node)], dotted_key.mark)


def _split(dotted_key: str) -> list[str]:
    return next(csv.reader([" ".join(dotted_key.strip().splitlines())], delimiter="."), []) or [""]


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
