"""What edgepipe needs to know of a runtime. Each folder here has a `runtime.py` that defines RUNTIME.

That file is read by the coordinator, so it imports nothing heavy and names the rest as "module:function".
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from edgepipe.devices.facts import Facts
from edgepipe.engine.task import Output, Task, Value

GENERIC_BACKENDS = ("cpu", "gpu", "npu")
QUANTIZED = ("int8", "w8a16")


@dataclass(frozen=True)
class ModelRequest:
    label: str
    device: str
    libraries: Value | None  # the file names of those that the native runner links, which tell the SDK's version
    precision: str
    convert_args: list[str]
    canonical: Output  # the float ONNX
    recipe: Output | None  # for a quantized precision, unless the runtime calibrates itself
    calibration: Callable[[], Output]  # the samples, for one that does
    soc: Callable[[], Value]  # as devices/socs.py identifies the device's chip
    fingerprints: Callable[[], Output]  # for a writer whose converter renames tensors; see quantize/fingerprints.py


@dataclass(frozen=True)
class ReadyFormat:
    """A format that the runtime loads as it is."""

    name: str  # as in `model.format`
    # Of a task with the input `model`, and perhaps `weights`. It makes the tree that holds `model_file`. Its value is
    # the file's signature, as measure/ports.py describes it, its `precision` (fp32 or int8), and perhaps `operators`.
    # With `is_float`, an importer can make the canonical model of it.
    adopt: str
    # Of a backend: operators that it lacks, and that the way through ONNX removes.
    converted_for: Callable[[str], set[str]] = lambda backend: set()


@dataclass(frozen=True)
class Release:
    """A file of a vendor's own release."""

    site: Literal["github", "maven", "google-maven", "wheel"]
    path: str  # of a wheel, its requirement
    sha256: str | None = None


@dataclass(frozen=True)
class NativeSdk:
    """What the runtime's adapter.cpp is built with."""

    header: str | None  # as it is included; None where the adapter declares what it calls
    library: str  # without lib and .so
    extra_libraries: tuple[str, ...]  # linked where the SDK has them
    releases: Mapping[str, tuple[Release, ...]]  # by platform, such as android-aarch64
    required_libraries: tuple[str, ...] = ()  # linked too
    plugins: tuple[str, ...] = ()  # files that it opens as it runs, sent along where the SDK has them


@dataclass(frozen=True)
class Runtime:
    name: str
    package: str | None  # the distribution whose version goes into keys and results; None where it has no wheel
    precisions: Mapping[str, tuple[str, ...]]  # by the runtime's own name for each backend; the first is the default
    aliases: Mapping[str, str]  # what cpu, gpu and npu mean
    options: type[BaseModel]
    has_converter: bool
    model_file: str  # the file to load, in the tree that `model_tasks` makes
    # The value of the task that makes that tree is the file's signature, or None where it is the canonical model's.
    model_tasks: Callable[[ModelRequest], tuple[Output, list[Task]]]
    adapter: str | None  # for the Python runner
    sdk: NativeSdk
    count_macs: str  # (the adapter's trace, the model) -> multiply-accumulates (in int8, in all), or None
    calibrates_itself: bool = False
    is_emulator: Callable[[Facts], bool] = lambda facts: False  # its answers count there, and it is not timed
    also_imports: tuple[str, ...] = ()  # distributions that a board needs beside `package` and numpy
    ready: ReadyFormat | None = None
    hardware_lacks: Callable[[str, str, Facts], str | None] = lambda backend, precision, facts: None

    def takes_threads(self, backend: str) -> bool:
        return self.backend_named(backend) == self.backend_named("cpu")

    def backend_named(self, name: str) -> str | None:
        own = self.aliases.get(name.lower(), name)
        return next((backend for backend in self.precisions if backend.lower() == own.lower()), None)
