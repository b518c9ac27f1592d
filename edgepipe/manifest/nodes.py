"""A manifest as text that remembers where it was written. The schema, not YAML, decides what is a number."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Union

from edgepipe.errors import InputError

Keys = tuple[str | int, ...]

MAX_PROBLEMS = 100
"""Placing and wording one takes a search, so no check goes on far past this."""


class Origin(NamedTuple):
    name: str  # as shown in messages
    folder: Path  # what its relative paths start from


class Mark(NamedTuple):
    origin: Origin
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.origin.name}:{self.line}:{self.column}"


class Text(str):
    __slots__ = ("mark", "written")
    mark: Mark
    written: str  # before ${NAME} was expanded


class Table(dict[str, "Node"]):
    """Its keys are Text."""

    __slots__ = ("mark",)
    mark: Mark


class Items(list["Node"]):
    __slots__ = ("mark",)
    mark: Mark


Node = Union[Text, Table, Items, None]  # noqa: UP007


def text(value: str, mark: Mark, written: str | None = None) -> Text:
    node = Text(value)
    node.mark, node.written = mark, value if written is None else written
    return node


def table(pairs: Iterable[tuple[str, Node]], mark: Mark) -> Table:
    node = Table((key if isinstance(key, Text) else text(key, mark), value) for key, value in pairs)
    node.mark = mark
    return node


def items(values: Iterable[Node], mark: Mark) -> Items:
    node = Items(values)
    node.mark = mark
    return node


def key_mark(node: Table, name: str) -> Mark:
    return next(key.mark for key in node if key == name and isinstance(key, Text))


def follow(root: Node, keys: Keys) -> list[tuple[Table | Items, str | int, Node]]:
    """Parent, key and child for each of `keys` that was written. A short form leaves some of them out."""
    trail: list[tuple[Table | Items, str | int, Node]] = []
    node = root
    for key in keys:
        if isinstance(node, Items) and isinstance(key, int):
            trail.append((node, key, node := node[key]))
        elif isinstance(node, Table) and key in node:
            trail.append((node, key, node := node[str(key)]))
    return trail


def dotted(keys: Iterable[str | int]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


@dataclass(frozen=True)
class Problem:
    mark: Mark
    message: str

    def __str__(self) -> str:
        return f"{self.mark}: {self.message}"


def problem_at(root: Table, keys: Keys, message: str, on_key: bool = False) -> Problem:
    mark = root.mark
    trail = follow(root, keys)
    if trail:
        parent, key, node = trail[-1]
        if isinstance(parent, Table) and (on_key or not isinstance(node, Text)):
            mark = key_mark(parent, str(key))
        else:
            mark = parent.mark if node is None else node.mark
    path = dotted(key for _, key, _ in trail)
    return Problem(mark, f"{path}: {message}" if path else message)


class ManifestError(InputError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems), key=lambda problem: (problem.mark, problem.message))
        shown = [str(problem) for problem in self.problems[:MAX_PROBLEMS]]
        super().__init__("\n".join(shown + ["and more"] * (len(self.problems) > MAX_PROBLEMS)))
