"""What the harness needs from a runtime."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from edgepipe.runner.tensors import Array, Sample

Call = tuple[str, str, str, float]
"""One run of one layer: its name, its type, where it ran, and the milliseconds."""


class RunnerError(Exception):
    """A failure that needs no traceback."""


@dataclass(frozen=True)
class Setup:
    model: str
    inputs: list[str]
    outputs: list[str]
    backend: str  # the runtime's own name for it
    precision: str
    threads: int
    options: dict[str, Any]
    state: str = ""  # a file that outlives the process, for what speeds up the next start
    output_shapes: dict[str, list[int] | None] = field(default_factory=dict)  # None where only a run can tell
    plugins: list[str] = field(default_factory=list)  # libraries to load before the model
    profile: bool = False  # every inference is to record the time of each layer


class Adapter(Protocol):
    """Made from a Setup, which loads the model. It raises RunnerError rather than fall back to another backend."""

    version: ClassVar[str]  # of the runtime
    backend_used: str
    settings: dict[str, Any]  # what an app must set to get the same answers

    def bind(self, sample: Sample) -> Callable[[], list[Array]]:
        """One inference, as it is timed: from handing over the inputs until the outputs can be read, in order."""

    def save_state(self) -> None:
        """Keep what speeds up the next start, such as tuned GPU kernels."""

    def trace(self, sample: Sample, folder: Path) -> None:
        """Write what operators really run, in files that the runtime's `count_macs` reads."""

    def profile(self) -> Any:
        """What all inferences recorded, as JSON for the runtime's `profile.py`. None where this model gave nothing."""
