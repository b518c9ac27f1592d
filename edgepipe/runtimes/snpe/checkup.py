"""Starts snpe-net-run alone, to learn what it takes. For `doctor`, also tests each backend and the host's tools."""

import re
import typing
from collections.abc import Iterator

from edgepipe.devices.device import RESULTS
from edgepipe.errors import EdgepipeError
from edgepipe.measure.jobs import Finished, VendorJob
from edgepipe.runtimes.snpe.bundle import NET_RUN, VALIDATOR
from edgepipe.runtimes.snpe.chips import ON_HEXAGON
from edgepipe.runtimes.snpe.convert import CONVERTERS
from edgepipe.runtimes.snpe.messages import explain, flags_in
from edgepipe.runtimes.snpe.netrun import execute, printed
from edgepipe.runtimes.snpe.options import Profile
from edgepipe.runtimes.snpe.sdk import Sdk
from edgepipe.runtimes.snpe.tools import Tools

Finding = tuple[str, str, str]


def start(job: VendorJob) -> Finished:
    context = job.context
    folder = execute(job, [f'"$bin"/{NET_RUN} --{each} > {RESULTS}/{each} 2>&1' for each in ("help", "version")])
    usage = (folder / "help").read_text(errors="replace")
    if "--container" not in (flags := flags_in(usage)):
        raise context.failure(f"{NET_RUN} does not start on the device.{explain(printed(job, folder, 'help'))}")
    version = re.search(r"SNPE v(\S+)", printed(job, folder, "version"))
    profiles = [each for each in typing.get_args(Profile) if re.search(rf"\b{each}\b", usage)]
    report: dict[str, object] = {
        "runtime_version": version[1] if version else Sdk.of(context).version,
        "accepts": [*sorted(flags), *profiles],
    }
    if context.params.get("examine"):
        report["findings"] = [_converter(job), *_backends(job)]
    return Finished(report, folder)


def _converter(job: VendorJob) -> Finding:
    tools = Tools(job.context)
    try:
        with job.context.using_host():
            tools.flags(tool := tools.first_of(*CONVERTERS))
    except EdgepipeError as error:
        return "converter", "problem", str(error)
    return "converter", "ok", f"{tool} starts"


def _backends(job: VendorJob) -> Iterator[Finding]:
    runner, programs = job.context.values["runner"], job.context.inputs["program"]
    for backend in (each for each in runner["backends"] if each != "cpu"):
        if backend == "aip" and runner["no_aip"]:
            yield backend, "note", runner["no_aip"]
        elif backend in ON_HEXAGON and runner["no_dsp"]:
            yield backend, "problem", runner["no_dsp"]
        elif f"{programs.root}/{VALIDATOR}" not in programs.files:
            yield backend, "note", f"not tested, since the SDK has no {VALIDATOR} for this device"
        else:
            command = (
                f'"$bin"/{VALIDATOR} --runtime {backend} --testRuntime --targetPath "$PWD" > {RESULTS}/verdict 2>&1'
            )
            yield backend, *verdict(printed(job, execute(job, [command]), "verdict"), backend)


def verdict(output: str, backend: str) -> tuple[str, str]:
    found = re.search(rf"Unit Test on the (?:runtime|backend) {backend}: (\w+)", output, re.IGNORECASE)
    if found and found[1] == "Passed":
        return "ok", f"{VALIDATOR} passes"
    remedy = explain(output) or " The device lacks this unit or its driver, or keeps it from this user."
    return "problem", f"{VALIDATOR} {'fails' if found else 'gave no verdict'}.{remedy}"
