"""Asks git, where there is one."""

import contextlib
import os
import subprocess
from pathlib import Path


def git_bytes(folder: Path, *arguments: str) -> bytes:
    """Empty where it fails."""
    with contextlib.suppress(OSError, ValueError):
        command = [
            "git",
            "--no-optional-locks",
            *["--literal-pathspecs"] * (arguments[0] != "check-ignore"),
            *arguments,
        ]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return b"" if done.returncode else done.stdout
    return b""


def git(folder: Path, *arguments: str) -> str:
    return os.fsdecode(git_bytes(folder, *arguments)).removesuffix("\n")
