"""Protobuf's text format, read without a schema. Each block remembers which of its fields were asked for."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from edgepipe.data.tables import read_text
from edgepipe.errors import InputError
from edgepipe.models.formats import obvious_fault

T = TypeVar("T")

MAX_DEPTH = 32
MAX_MB = 16
_TOKEN = re.compile(r"""#.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[{}<>\[\]]|[^\s{}<>\[\]:,;#"']+|["']""")
_CLOSING = {"{": "}", "<": ">", "[": "]"}
_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


@dataclass
class Block:
    file: str
    line: int
    fields: dict[str, list[tuple["str | Block", int]]] = field(default_factory=dict)
    _asked: set[str] = field(default_factory=set)

    def fault(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.file}:{line or self.line}: {message}")

    def values(self, key: str, kind: Callable[[str], T]) -> list[T]:
        self._asked.add(key)
        found = []
        for value, line in self.fields.get(key, ()):
            try:
                if isinstance(value, Block):
                    raise ValueError
                found.append(kind(value.rstrip("fF") if kind is float else value))
            except (ValueError, KeyError):
                raise self.fault(f"{key} cannot be {'a block' if isinstance(value, Block) else value}", line) from None
        return found

    def value(self, key: str, kind: Callable[[str], T], default: T) -> T:
        found = self.values(key, kind)
        if len(found) > 1:
            raise self.fault(f"{key} is given twice; keep one", self.fields[key][1][1])
        return found[0] if found else default

    def flag(self, key: str, default: bool) -> bool:
        return self.value(key, lambda text: _TRUTH[text.lower()], default)

    def choice(self, key: str, *names: str) -> str:
        """An enum, by name or by number. The first is the default."""
        return self.value(
            key, ({str(n): name for n, name in enumerate(names)} | {n: n for n in names}).__getitem__, names[0]
        )

    def blocks(self, key: str) -> list["Block"]:
        self._asked.add(key)
        for value, line in self.fields.get(key, ()):
            if not isinstance(value, Block):
                raise self.fault(f"{key} must be a block in {{ }}", line)
        return [value for value, _ in self.fields.get(key, ()) if isinstance(value, Block)]

    def block(self, key: str) -> "Block":
        found = self.blocks(key)
        if len(found) > 1:
            raise self.fault(f"{key} is given twice; keep one", found[1].line)
        return found[0] if found else Block(self.file, self.line)

    def unread(self, harmless: re.Pattern[str]) -> Iterator[tuple[str, int]]:
        """The fields that nothing asked for, here and in the blocks that were asked for, with their lines."""
        for key, entries in self.fields.items():
            if harmless.fullmatch(key):
                continue
            if key not in self._asked:
                yield key, entries[0][1]
                continue
            for value, _ in entries:
                yield from value.unread(harmless) if isinstance(value, Block) else ()


def read_net(name: str, path: Path) -> Block:
    if fault := obvious_fault(name, path):
        raise fault
    try:
        text = read_text(name, path, MAX_MB)
    except InputError as error:
        raise InputError(f"{error}. If it holds weights, name it as `model.weights`.") from None
    root = parse(name, text)
    if root.fields.keys().isdisjoint(("layer", "layers")):
        nets = [net for key in ("net", "train_net") for net in root.values(key, str)]
        if nets or not root.fields.keys().isdisjoint(("base_lr", "net_param", "train_net_param")):
            trained = f"; it trains {nets[0]}" if nets else ""
            raise InputError(
                f"{name} is a solver's settings{trained}. Name the network's prototxt, often deploy.prototxt."
            )
        raise InputError(f"{name} has no layers; name the network's prototxt, often deploy.prototxt")
    return root


def parse(file: str, text: str) -> Block:
    tokens = (
        (token[0], number)
        for number, line in enumerate(text.split("\n"), 1)
        for token in _TOKEN.finditer(line)
        if not token[0].startswith("#")
    )
    return _fill(Block(file, 1), tokens, closing="", depth=0)


def _fill(block: Block, tokens: Iterator[tuple[str, int]], closing: str, depth: int) -> Block:
    def take() -> tuple[str, int]:
        for token in tokens:
            return token
        raise block.fault("the file is cut short, or the block that starts here is not closed")

    def value(token: str, line: int) -> tuple[str | Block, int]:
        if token in ("{", "<"):
            return _fill(Block(block.file, line), tokens, _CLOSING[token], depth + 1), line
        if token in ("}", ">", "[", "]", '"', "'"):
            raise block.fault(f"expected a value, not {token}", line)
        return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] in "\"'" else token, line

    if depth > MAX_DEPTH:
        raise block.fault(f"nested more than {MAX_DEPTH} levels deep")
    for key, line in tokens:
        if key == closing:
            return block
        if not re.fullmatch(r"[A-Za-z_]\w*", key):
            raise block.fault(f"expected the name of a field, not {key:.40}", line)
        entries, first = block.fields.setdefault(key, []), take()
        if first[0] == "[":
            while (item := take())[0] != "]":
                entries.append(value(*item))
        else:
            entries.append(value(*first))
    if closing:
        take()
    return block
