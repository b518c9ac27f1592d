"""Keeps host paths and credentials out of tasks."""

import hashlib


class Vault:
    """A token is a digest of its text, so a key that holds the token follows the text."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def conceal(self, text: str) -> str:
        token = "private:" + hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
        self._texts[token] = text
        return token

    def reveal(self, token: str) -> str:
        return self._texts[token]
