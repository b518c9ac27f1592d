"""Writes that are whole or absent."""

import json
import os
import shutil
from pathlib import Path

from edgepipe.engine.task import Json


def write_json(path: str | Path, data: Json, staging: str | Path, indent: int | None = None) -> None:
    """Publish by rename. `staging` is a folder on the same file system."""
    draft = os.path.join(staging, f".draft-{os.urandom(8).hex()}")
    with open(draft, "w", encoding="utf-8") as file:
        file.write(json.dumps(data, indent=indent, allow_nan=False) + "\n")
    os.replace(draft, path)


def read_json(path: str | Path) -> Json:
    """The content of a disposable file, or None where it is missing or damaged."""
    try:
        with open(path, "rb") as file:
            return json.loads(file.read())
    except (FileNotFoundError, ValueError):
        return None


def remove_tree(path: str | Path) -> None:
    """Remove a folder of ours, even where a command left parts of it read-only."""
    shutil.rmtree(path, ignore_errors=True)
    if os.path.lexists(path):
        for folder, subfolders, _ in os.walk(path):
            for name in subfolders:
                if not os.path.islink(subfolder := os.path.join(folder, name)):
                    os.chmod(subfolder, 0o700)
        shutil.rmtree(path, ignore_errors=True)
