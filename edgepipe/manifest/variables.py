"""${NAME} and ${NAME:-default}."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from edgepipe.manifest.nodes import (
    Items,
    Keys,
    ManifestError,
    Mark,
    Node,
    Problem,
    Table,
    Text,
    dotted,
    items,
    table,
    text,
)
from edgepipe.sources.source import without_credentials

VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile("TOKEN|KEY|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 6  # hiding a value such as "4" would garble every message
# Libraries and the user's own functions read these without the manifest's naming them.
_AMBIENT_NAME = re.compile(r"(.*_)?(TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY)")
_SHORTEST_AMBIENT = 12  # longer than words such as "password" and "postgres"


@dataclass(frozen=True)
class Unset:
    keys: Keys
    name: str
    mark: Mark

    def __str__(self) -> str:
        return (
            f"{self.mark}: {dotted(self.keys)}: the environment variable {self.name} is not set; "
            f"set it, or give a default as ${{{self.name}:-value}}"
        )


class Variables:
    def __init__(self) -> None:
        self.unset: list[Unset] = []
        self.named: set[str] = set()
        self._names: dict[str, str] = {}  # by each text that gives a value away
        for name in filter(_AMBIENT_NAME.fullmatch, os.environ):
            if len(os.environ[name]) >= _SHORTEST_AMBIENT:
                self._hide(name, os.environ[name])
        self._home = str(Path.home())

    def unset_under(self, *sections: Keys) -> list[Unset]:
        return [each for each in self.unset if any(each.keys[: len(keys)] == keys for keys in sections)]

    def expand_all(self, node: Node, keys: Keys = ()) -> Node:
        """A copy with variables expanded. An unset one stays as it is written, and is noted."""
        if isinstance(node, Table):
            return table([(key, self.expand_all(value, (*keys, key))) for key, value in node.items()], node.mark)
        if isinstance(node, Items):
            return items([self.expand_all(value, (*keys, index)) for index, value in enumerate(node)], node.mark)
        is_command = len(keys) == 3 and keys[0] == "steps" and keys[2] == "run"  # the shell expands those
        return node if node is None or is_command else self.expand(node, keys)

    def expand(self, node: Text, keys: Keys) -> Text:
        def replace(match: re.Match[str]) -> str:
            escaped, name, default = match.groups()
            value = os.environ.get(name)
            if escaped:
                return match[0][1:]
            self.named.add(name)
            if default is not None and not value:
                return default
            if value is None:
                self.unset.append(Unset(keys, name, node.mark))
                return match[0]
            self._hide(name, value)
            return value

        if keys[0::2] == ("steps", "env") and "${" not in node and _SECRET_NAME.search(str(keys[-1])):
            self._hide(str(keys[-1]), node)
        return text(VARIABLE.sub(replace, node), node.mark, node.written) if "${" in node else node

    def secrets_in(self, text: str) -> list[str]:
        """The variables whose names tell of a secret, and whose values it holds."""
        names = filter(_SECRET_NAME.search, dict.fromkeys(self._names.values()))
        return [name for name in names if f"${{{name}}}" in self._by_name(text)]

    def redact(self, message: str) -> str:
        """Text that is safe to store: variables by name, URLs without credentials, and the home folder as ~."""
        message = without_credentials(self._by_name(message))
        if self._home == "/" or self._home not in message:
            return message
        return re.sub(rf"(?<![\w.]){re.escape(self._home)}(?![\w.-])", "~", message)

    @contextlib.contextmanager
    def hidden_from_errors(self) -> Iterator[None]:
        try:
            yield
        except ManifestError as error:
            raise ManifestError(Problem(each.mark, self.redact(each.message)) for each in error.problems) from None

    def _hide(self, name: str, value: str) -> None:
        forms = [value]
        if _SECRET_NAME.search(name):  # as programs print it, and as the end of a log cuts it
            escaped = quote(value, safe="", errors="surrogateescape"), json.dumps(value)[1:-1], repr(value)[1:-1]
            forms += [*escaped, *map(str.strip, value.splitlines())]
        self._names |= {form: name for form in forms if len(form) >= _SHORTEST_SECRET}

    def _by_name(self, message: str) -> str:
        for form in sorted(self._names, key=len, reverse=True):
            message = message.replace(form, f"${{{self._names[form]}}}")
        return message


def as_written(node: Node) -> object:
    """Plain data, with variables unexpanded and without the credentials that a URL may hold."""
    if isinstance(node, Table):
        return {str(key): as_written(value) for key, value in node.items()}
    if isinstance(node, Items):
        return [as_written(value) for value in node]
    return None if node is None else without_credentials(node.written)
