"""What edgepipe needs to know of a runtime. Each folder here has a `runtime.py` that defines RUNTIME.

That file is read by the coordinator, so it imports nothing heavy and names the rest as "module:function".
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from edgepipe.devices.facts import Facts
from edgepipe.engine.task import Json, Output, Task, Value
from edgepipe.toolchains.installed import InstalledSdk

GENERIC_BACKENDS = ("cpu", "gpu", "npu")
QUANTIZED = ("int8", "w8a16")
BESIDE = "beside"
"""A second output that a model's task may have: files that are published with the model, and never deployed."""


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
    backend: str = "cpu"  # by the runtime's own name
    options: Json = None
    option_files: Mapping[str, Output] = field(default_factory=dict)  # of options that list sources, as NAME-INDEX
    quantize: Json = None  # the manifest's settings, for a runtime that calibrates itself
    sdk: InstalledSdk | None = None  # for a runtime with a VendorRunner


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
    firmware: str | None = None  # a pattern for files that another processor loads, sent along as they are


@dataclass(frozen=True)
class VendorRunner:
    """For an SDK that the user installs, whose own program runs models in place of our harness."""

    # (the folder and the interpreter that `sdks` states, if any) -> where it is, which stays out of keys, and what it
    # is, which goes into them and has its `version`. Raises InputError. It is called while planning, so it is quick.
    find: Callable[[str | None, str | None], tuple[Json, Json]]
    how_to_get: str
    # Of a probe with the params `device`, `target`, `backends` and `options`, the values `soc` and perhaps `platform`,
    # and the options' files as inputs. It returns what toolchains/choice.py's `bundled` makes.
    bundle: str
    # Of a function from a VendorJob to a Finished, as measure/jobs.py describes them.
    run: str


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
    sdk: NativeSdk | None  # None with a `vendor_runner`, or with the Python runner alone
    count_macs: str = ""  # (the adapter's trace, the model) -> multiply-accumulates (in int8, in all), or None
    loads_plugins: bool = False  # its adapters load the setup's `plugins`, which lie beside the model's file
    instead_of_plugins: str = "remove this, or use onnxruntime, which can"
    calibrates_itself: bool = False  # always
    has_calibrator: bool = False  # for `method: vendor`, which gives its request no recipe
    rounds_around_zero: bool = False  # its int8 has no zero points, and only at the inputs of weighted layers
    is_emulator: Callable[[Facts], bool] = lambda facts: False  # its answers count there, and it is not timed
    is_extra: bool = False  # its package is no part of the base install
    also_imports: tuple[str, ...] = ()  # distributions that a board needs beside `package` and numpy
    ready: ReadyFormat | None = None
    hardware_lacks: Callable[[str, str, Facts], str | None] = lambda backend, precision, facts: None
    vendor_runner: VendorRunner | None = None  # it chooses its own threads and cores

    def backends(self, stated: list[str] | None) -> list[str]:
        return stated or [next(filter(self.backend_named, GENERIC_BACKENDS))]

    def takes_threads(self, backend: str) -> bool:
        return not self.vendor_runner and self.backend_named(backend) == self.backend_named("cpu")

    def backend_named(self, name: str) -> str | None:
        own = self.aliases.get(name.lower(), name)
        return next((backend for backend in self.precisions if backend.lower() == own.lower()), None)


def ranges_or_samples(request: ModelRequest) -> dict[str, Output]:
    """The inputs of a quantizer that can also calibrate."""
    return {"recipe": request.recipe} if request.recipe else {"samples": request.calibration()}


def cpu_lacks_fp16(runtime: str, backend: str, precision: str, facts: Facts) -> str | None:
    if (backend, precision) == ("cpu", "fp16") and "asimdhp" not in facts.features:
        return f"{runtime} computes in fp16 only on Arm CPUs from v8.2, and would silently use fp32 on this one"
    return None
