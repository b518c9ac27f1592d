"""A device is three operations and some probed facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Facts:
    id: str  # names the physical device, and reveals nothing of it
    os: str
    arch: str
    cpu: str
    features: list[str]  # those that choose a runtime's kernels, and so its answers
    cores: int
    clusters: list[list[int]]  # CPU numbers by top speed, fastest first; empty where threads cannot be pinned
    emulated: bool = False


class Device(Protocol):
    """Opened for one task. Paths on the device are strings; relative ones start from the task's folder there."""

    python: Sequence[str]  # the command that runs a module of the runner
    uploaded_bytes: int

    def push(self, file: Path) -> str:
        """Make a file, and those that it refers to beside it, readable on the device."""

    def run(self, what: str, argv: Sequence[str]) -> None:
        """Run a program to its end. Raises TaskError where it fails."""

    def pull(self, path: str) -> Path:
        """Bring a file or a folder to the host."""
