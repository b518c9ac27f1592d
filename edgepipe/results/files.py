"""Writes the files that users keep."""

import json
import os
import re
from pathlib import Path

from edgepipe.engine.task import Json


def write_text(path: Path, text: str) -> None:
    """Whole or not at all."""
    draft = path.with_name(f".draft-{os.urandom(8).hex()}")
    try:
        draft.write_bytes(text.encode(errors="replace"))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_document(path: Path, document: Json) -> None:
    """Of dataclasses or plain data. A list of numbers takes one line, which keeps a diff readable."""
    text = json.dumps(document, default=vars, indent=1, allow_nan=False, ensure_ascii=False)
    write_text(path, re.sub(r"\[\n[-+\d.e,\s]+\]", lambda numbers: "".join(numbers[0].split()), text) + "\n")


def ignore_what_is_made(folder: Path) -> None:
    """In results/NAME, only the documents belong in git. The file is the user's to change."""
    if not (path := folder / ".gitignore").exists():
        made = (
            "/models/",
            "/runners/",
            "/steps/",
            "/.staging/",
            "/.unattended",
            "/diagnosis.json",
            "*logs/",
            "*.log",
            "*.html",
            ".draft-*",
        )
        write_text(path, "".join(f"{pattern}\n" for pattern in made))


def shown(path: Path) -> str:
    """A path that works from the current folder, and does not name the home folder."""
    if not path.is_absolute() or not path.is_relative_to(home := Path.home()) or home == home.parent:
        return str(path)
    return os.path.relpath(path) if Path.cwd().is_relative_to(home) else f"~/{path.relative_to(home)}"
