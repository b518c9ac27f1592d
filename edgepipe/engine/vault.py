"""Keeps host paths and credentials out of tasks."""

import hashlib
import json
import re
from typing import TYPE_CHECKING

from edgepipe.engine.task import Json

if TYPE_CHECKING:
    from edgepipe.cluster.lab import Lab


class Vault:
    """A token is a digest of its text, so a key that holds the token follows the text."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self.lab: Lab | None = None  # a cluster's workers, which keep their own SDKs' paths and devices' credentials

    def conceal(self, text: str) -> str:
        token = "private:" + hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
        self._texts[token] = text
        return token

    def reveal(self, token: str) -> str:
        return self._texts[token]

    def texts_in(self, data: Json) -> dict[str, str]:
        """What another machine needs to read the tokens in `data`."""
        return {token: self._texts[token] for token in re.findall(r"private:\w{64}", json.dumps(data)) if token in self}

    def adopt(self, texts: dict[str, str]) -> None:
        self._texts |= texts

    def __contains__(self, token: str) -> bool:
        return token in self._texts
