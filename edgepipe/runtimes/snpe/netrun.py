"""How the SDK's programs are started on a device."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from edgepipe.devices.device import RESULTS
from edgepipe.engine.task import Json
from edgepipe.errors import InputError
from edgepipe.measure.jobs import VendorJob
from edgepipe.runtimes.snpe.bundle import NET_RUN
from edgepipe.runtimes.snpe.chips import ON_HEXAGON
from edgepipe.runtimes.snpe.dlc import output_line
from edgepipe.runtimes.snpe.sdk import Sdk

# The DSP's loader divides its path at semicolons, and needs the system's folders in it too.
_DSP_FOLDERS = (
    "/system/lib/rfsa/adsp",
    "/system/vendor/lib/rfsa/adsp",
    "/vendor/lib/rfsa/adsp",
    "/usr/lib/rfsa/adsp",
    "/dsp",
)
_FIRST_UNSIGNED = 66  # an older DSP has only the signed process domain
_SCRIPT = "job.sh"


def environment(libraries: str, skeletons: str | None) -> dict[str, str]:
    for_dsp = {"ADSP_LIBRARY_PATH": ";".join([skeletons, *_DSP_FOLDERS])} if skeletons else {}
    return {"LD_LIBRARY_PATH": libraries} | for_dsp


def execute(job: VendorJob, lines: list[str], files: dict[str, str] | None = None) -> Path:
    """Runs a script that has the SDK's programs in $bin, and returns what it left in RESULTS."""
    env = environment(job.paths["runtime"], job.paths.get("support"))
    script = "\n".join([f"bin={shlex.quote(job.paths['program'])}", f"mkdir {RESULTS} || exit", *lines, "exit 0\n"])
    job.device.run(NET_RUN, ["sh", _SCRIPT], env, {_SCRIPT: script, **(files or {})}, job.seconds)
    return job.device.pull()


def printed(job: VendorJob, folder: Path, name: str) -> str:
    """A file of the results, which also goes to the log, without the line that each sample gets."""
    text = (folder / name).read_text(errors="replace").replace("\0", "")
    lines = [line for line in text.splitlines() if not line.startswith("Processing DNN") and ":=in/" not in line]
    with open(job.context.log, "a", encoding="utf-8") as log:
        log.write("".join(f"{line}\n" for line in lines))
    return text


@dataclass(frozen=True)
class NetRun:
    """snpe-net-run's command line for one variant."""

    sdk: Sdk
    setup: Json
    runner: Json  # the bundle's value
    accepts: list[str] | None  # None where it has not been started

    def backend_flags(self) -> list[str]:
        """Those that its answers or its speed depend on. Falling back to the CPU is off unless it is asked for."""
        backend, options = self.setup["backend"], self.setup["options"]
        flags = [] if backend == "cpu" else [f"--use_{backend}"]
        if backend == "cpu" and self.setup["precision"] == "int8":
            flags += ["--enable_cpu_fxp"]  # without it, the CPU turns the model back into float
        if backend == "gpu" and options["gpu_mode"] == "float16":
            flags += ["--gpu_mode", "float16"]
        if chosen := _platform_options(self.sdk, self.setup, self.runner["hexagon"], self._takes("--platform_options")):
            flags += ["--platform_options", ";".join(chosen)]
        flags += ["--perf_profile", profile := options["perf_profile"]]
        self._require([each for each in flags if each.startswith("--")])
        if (profiles := [each for each in self.accepts or () if not each.startswith("--")]) and profile not in profiles:
            raise InputError(f"{self.sdk} has no perf_profile {profile}; choose from {', '.join(profiles)}")
        return flags

    def model_flags(self, libraries: str, outputs: list[str], record: Path) -> tuple[list[str], str]:
        """Also returns what the input list must start with."""
        flags = []
        if packages := self.runner["udo"]:
            self._require(["--udo_package_path"])
            flags += ["--udo_package_path", ",".join(f"{libraries}/{name}" for name in packages)]
        if "--set_output_tensors" in (self.accepts or ()) and not self.sdk.is_first_generation:
            return [*flags, "--set_output_tensors", ",".join(outputs)], ""
        layers = json.loads(record.read_bytes())["output_layers"]
        return flags, output_line(list(layers.values())) if len(layers) > 1 else ""

    def _takes(self, flag: str) -> bool:
        return self.accepts is None or flag in self.accepts

    def _require(self, flags: list[str]) -> None:
        if lacking := [each for each in flags if not self._takes(each)]:
            raise InputError(
                f"{NET_RUN} of {self.sdk} does not take {' or '.join(lacking)}, which this variant needs; "
                "remove it, or use another release"
            )


def _platform_options(sdk: Sdk, setup: Json, hexagon: int, has_flag: bool) -> list[str]:
    """The first generation starts signed, which a retail phone refuses, and the second unsigned."""
    options, domain = setup["options"], []
    if setup["backend"] in ON_HEXAGON:
        unsigned = options["process_domain"] == "unsigned" and hexagon >= _FIRST_UNSIGNED
        if sdk.is_first_generation and unsigned and has_flag:
            domain = ["unsignedPD:ON"]
        elif not (sdk.is_first_generation or unsigned):
            domain = ["unsignedPD:OFF"]
    return [*domain, *(options["platform_options"] or ())]
