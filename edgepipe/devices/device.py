"""A device is three operations: push, run and pull."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from edgepipe.engine.tree import Tree

T = TypeVar("T")

RESULTS = "results"
"""The folder that a program makes where it runs, for the files that are pulled."""


class Shipment(NamedTuple):
    tree: Tree
    member: str  # the file or folder whose path on the device is wanted


class Device(Protocol):
    """Opened for one task."""

    uploaded_bytes: int

    def attempt(self, work: Callable[[], T]) -> T:
        """Call `work`, and again from the start if the link drops."""

    def push(self, shipments: Mapping[str, Shipment]) -> dict[str, str]:
        """Make the trees readable on the device. Returns the path of each one's member. Never write there."""

    def state_folder(self, tree: Tree) -> str:
        """A folder to write in, which stays on the device for as long as a pushed tree does."""

    def ask(self, script: str) -> str:
        """What a quick shell script prints."""

    def run(
        self, what: str, argv: Sequence[str], env: Mapping[str, str], files: Mapping[str, str], seconds: float
    ) -> None:
        """Run a program in a new folder that holds `files`. Raises TaskError where it fails or takes too long."""

    def pull(self) -> Path:
        """Bring the files in the last program's RESULTS to the host."""
