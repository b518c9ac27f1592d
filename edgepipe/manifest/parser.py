"""YAML to nodes, with the checks that PyYAML leaves out."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from edgepipe.errors import InputError
from edgepipe.manifest.nodes import (
    MAX_PROBLEMS,
    ManifestError,
    Mark,
    Node,
    Origin,
    Problem,
    Table,
    Text,
    items,
    key_mark,
    table,
    text,
)

MAX_BYTES = 16 << 20
MAX_DEPTH = 64
MAX_NODES = 1_000_000  # like the two above, with aliases expanded

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_QUOTE = "put the value in single quotes"
_LOOKALIKES = {
    "\u00a0": "a no-break space, as from a web page",
    "\u3000": "a full-width space",
    "\uff1a": "a full-width colon",
}
_HINTS = {
    "\t": "indent with spaces, not tabs",
    "```": "remove this line, which belongs to Markdown",
    "{{": f"{_QUOTE} if it starts with {{{{",
    "*": f"{_QUOTE} if it starts with *",
    "\\": f"{_QUOTE} if it holds a backslash",
    "${": f"{_QUOTE} if it holds ${{…}} inside [ ] or {{ }}",
    ": ": f"check the indentation, and {_QUOTE} if it holds a colon",
}


def parse_file(path: Path, problems: list[Problem]) -> Table:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: a manifest may hold {MAX_BYTES >> 20} MB; for a model, run `edgepipe init {path}`")
    origin = Origin(str(path), path.absolute().parent)
    root = parse(content, origin, problems)
    if root is None:
        return table([], Mark(origin, 1, 1))
    if not isinstance(root, Table):
        raise ManifestError([Problem(root.mark, "expected `key: value` lines; `edgepipe init` writes a manifest")])
    return root


def parse(content: bytes, origin: Origin, problems: list[Problem]) -> Node:
    """Adds to `problems` what parsing can go on after, and raises the rest."""
    try:
        return _Builder(yaml.parse(content, Loader=yaml.CSafeLoader), origin, problems).document()
    except yaml.reader.ReaderError as error:
        mark = Mark(origin, content.count(b"\n", 0, error.position) + 1, 1)
        message = f"not UTF-8 text ({error.reason}); save the manifest as UTF-8"
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark
        mark = Mark(origin, error.problem_mark.line + 1, error.problem_mark.column + 1)
        hint = next(_hints(content.decode(errors="replace").splitlines(), mark.line), "")
        message = " ".join(filter(None, (error.problem, error.context))) + hint
    raise ManifestError([*problems, Problem(mark, message)])


def _hints(lines: list[str], at: int) -> Iterator[str]:
    # YAML takes a key with a wrong colon or space for text, and stumbles only on the next line.
    for number, line in list(enumerate(lines, 1))[max(0, at - 2) : at]:
        code = line.partition("#")[0]
        yield from (
            f"; line {number} has {what}; type a plain one" for sign, what in _LOOKALIKES.items() if sign in code
        )
    yield from (f"; {hint}" for sign, hint in _HINTS.items() if sign in "".join(lines[at - 1 : at]))


class _Anchor(NamedTuple):
    node: Node
    nodes: int
    characters: int
    levels: int


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], origin: Origin, problems: list[Problem]) -> None:
        self._events, self._origin, self._problems = events, origin, problems
        self._anchors: dict[str, _Anchor] = {}
        self._nodes = self._characters = self._deepest = 0

    def document(self) -> Node:
        roots = [self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]
        written = [root for root in roots if root is not None]
        if len(written) > 1:
            raise self._fatal(written[1].mark, "a manifest is one YAML document; remove the --- line above")
        return written[0] if written else None

    def _node(self, event: yaml.Event, depth: int) -> Node:
        mark = self._mark(event)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), mark, depth)
        nodes, characters, deepest, self._deepest = self._nodes, self._characters, self._deepest, depth
        self._grow(mark, 1, len(getattr(event, "value", "")), depth)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            node = None if not event.style and event.value in _NULLS else text(event.value, mark)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = items([self._node(each, depth + 1) for each in self._until_end()], mark)
        else:
            node = self._table(mark, depth + 1)
        if (tag := getattr(event, "tag", None)) and tag not in ("!", "tag:yaml.org,2002:str"):
            self._problems.append(
                Problem(mark, f"YAML tags such as {tag} have no meaning here; remove it, or {_QUOTE}")
            )
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = _Anchor(
                node, self._nodes - nodes, self._characters - characters, self._deepest - depth
            )
        self._deepest = max(self._deepest, deepest)
        return node

    def _alias(self, anchor: str, mark: Mark, depth: int) -> Node:
        if anchor not in self._anchors:
            raise self._fatal(mark, f"*{anchor} needs a complete &{anchor} above it, and cannot be inside it")
        node, nodes, characters, levels = self._anchors[anchor]
        self._grow(mark, nodes, characters, depth + levels)
        return node

    def _grow(self, mark: Mark, nodes: int, characters: int, depth: int) -> None:
        self._nodes += nodes
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._fatal(mark, f"nested more than {MAX_DEPTH} levels deep")
        if self._nodes > MAX_NODES or self._characters > MAX_BYTES:
            what = "aliases expand to" if self._anchors else "it holds"
            raise self._fatal(mark, f"{what} more than {MAX_NODES:,} values or {MAX_BYTES >> 20} MB")
        if len(self._problems) > MAX_PROBLEMS:
            raise ManifestError(self._problems)

    def _table(self, mark: Mark, depth: int) -> Table:
        node = table([], mark)
        merged: list[Node] = []
        for event in self._until_end():
            key = self._node(event, depth)
            if key is None and isinstance(event, yaml.ScalarEvent):
                key = text(event.value, self._mark(event))
            if not isinstance(key, Text):
                raise self._fatal(self._mark(event), f"a key must be plain text; {_HINTS['{{']}")
            value = self._node(next(self._events), depth)
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
            elif key in node:
                first = key_mark(node, key).line
                self._problems.append(Problem(key.mark, f'duplicate key "{key}", first on line {first}; keep one'))
            else:
                node[key] = value
        for other in merged:
            if not isinstance(other, Table):
                raise self._fatal(mark, "<< merges mappings only")
            node.update((key, value) for key, value in other.items() if key not in node)
        return node

    def _until_end(self) -> Iterator[yaml.Event]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _mark(self, event: yaml.Event) -> Mark:
        assert event.start_mark
        return Mark(self._origin, event.start_mark.line + 1, event.start_mark.column + 1)

    def _fatal(self, mark: Mark, message: str) -> ManifestError:
        return ManifestError([*self._problems, Problem(mark, message)])
