"""One job on a device: a detailed run that shows where the layers run, then a basic one for answers or a timing.

The device's shell cuts our file of samples into raw files and joins the answers, so the transfers are those of any
other runtime. Each run has a new folder: in a used one, SNPE leaves the old log under the name that we read.
"""

import json
import math
import re
import shlex
import shutil
from pathlib import Path

from edgepipe.devices.device import RESULTS
from edgepipe.engine.task import Json
from edgepipe.errors import TaskError
from edgepipe.measure.jobs import Finished, VendorJob
from edgepipe.runtimes.snpe.bundle import NET_RUN
from edgepipe.runtimes.snpe.checkup import start
from edgepipe.runtimes.snpe.chips import ON_HEXAGON
from edgepipe.runtimes.snpe.diag import Diagnosis, misplaced, parse_diagnosis
from edgepipe.runtimes.snpe.dlc import RECORD
from edgepipe.runtimes.snpe.messages import explain, fell_back, has_failed
from edgepipe.runtimes.snpe.netrun import NetRun, execute, printed
from edgepipe.runtimes.snpe.tools import Tools

_MAX_RUNS, _MAX_BYTES = 1000, 100e6  # unless min_runs asks for more; each run writes its answers to the device's disk
_MAX_DETAILED = 16  # samples; up to this, timing each layer costs less than loading the model again
_STALE_CACHE = "No cache record in the DLC matches"


def run(job: VendorJob) -> Finished:
    if "model" not in job.paths:
        return start(job)
    values = job.context.values
    backend = values["configured"]["setup"]["backend"]
    if backend in ON_HEXAGON and values["runner"]["no_dsp"]:
        raise TaskError(values["runner"]["no_dsp"])
    network = _Network(job)
    count = 1 if job.timing else max(1, network.sample_count())
    folder, placed = network.run("detailed", samples=count if count <= _MAX_DETAILED else 1)
    if not placed.backends:
        raise job.context.failure(f"SNPE's log names no layer's backend, so nothing shows that it ran on {backend}")
    report: Json = {"backend_used": backend, "settings": {"arguments": network.flags}, "notes": network.notes}
    report["runtime_version"] = network.version
    if job.timing:
        runs = _runs(job.timing, placed, network.answer_bytes)
        folder, timed = network.run("basic", samples=1, runs=runs)
        if not timed.total_us:
            raise job.context.failure("SNPE's log has no Total Inference Time")
        report |= {"mean_ms": timed.total_us / 1e3, "runs": runs, "layers": placed.layers}
    elif count > _MAX_DETAILED:
        folder, _ = network.run("basic", samples=count)
    return Finished(report, folder)


def _runs(protocol: Json, estimate: Diagnosis, answer_bytes: int) -> int:
    for_time = math.ceil(protocol["min_seconds"] * 1e6 / estimate.total_us) if estimate.total_us else 0
    return int(max(protocol["min_runs"], min(for_time, _MAX_RUNS, _MAX_BYTES // answer_bytes)))


def _size(port: Json) -> int:
    return 4 * int(math.prod(port["shape"]))


class _Network:
    def __init__(self, job: VendorJob) -> None:
        self._job, self._context, self._tools = job, job.context, Tools(job.context)
        signature = job.context.values["signature"]
        self._inputs, self._outputs = signature["inputs"], signature["outputs"]
        self._backend = job.context.values["configured"]["setup"]["backend"]
        self._header = json.dumps([{key: port[key] for key in ("name", "dtype", "shape")} for port in self._outputs])
        values = job.context.values
        self._net_run = NetRun(self._tools.sdk, values["configured"]["setup"], values["runner"], values["accepts"])
        self.flags, self.notes, self.version = self._net_run.backend_flags(), list[str](), self._tools.sdk.version
        self.answer_bytes = len(self._header) + 1 + sum(map(_size, self._outputs))

    def sample_count(self) -> int:
        return self._context.inputs["samples"].size // self._sample_bytes() if "samples" in self._job.paths else 0

    def _sample_bytes(self) -> int:
        size = sum(map(_size, self._inputs))
        if "samples" not in self._job.paths:
            return size
        with open(self._context.path("samples"), "rb") as file:
            return len(file.readline()) + size

    def run(self, level: str, samples: int, runs: int | None = None) -> tuple[Path, Diagnosis]:
        """With `runs`, it repeats the first sample, and keeps the last answer."""
        arguments, first_line = self._arguments(level)
        entries = " ".join(
            f"{shlex.quote(port['name'])}:=in/{'0' if runs else '$n'}-{position}.raw"
            for position, port in enumerate(self._inputs)
        )
        answers = " ".join(f"out/Result_$n/{shlex.quote(port['name'])}.raw" for port in self._outputs)
        total = runs or samples
        script = [
            "mkdir in || exit",
            *self._cut(samples),
            f"{_repeat(0, total, f'echo {entries}')} >> list.txt",
            f'"$bin"/{NET_RUN} {shlex.join(arguments)} > {RESULTS}/console 2>&1',
            f"echo $? > {RESULTS}/status",
            f"[ -f out/SNPEDiag_0.log ] && cp out/SNPEDiag_0.log {RESULTS}/diag.log || exit 0",
            _repeat(total - samples, total, f"printf '%s\\n' {shlex.quote(self._header)}; cat {answers}")
            + f" > {RESULTS}/outputs.bin",
        ]
        folder = execute(self._job, script, {"list.txt": first_line})
        self._check(folder, samples)
        return folder, self._diagnose(folder / "diag.log")

    def _cut(self, samples: int) -> list[str]:
        """One sample, or all of them. A model that is only being loaded gets zeros."""
        path, size = shlex.quote(self._job.paths.get("samples", "/dev/zero")), self._sample_bytes()
        sizes = [*map(_size, self._inputs)]
        tensors = [
            f"tail -c {sum(sizes[position:])} $piece > rest && first {each} rest > in/$n-{position}.raw"
            for position, each in enumerate(sizes[:-1])
        ]
        tensors.append(f"tail -c {sizes[-1]} $piece > in/$n-{len(tensors)}.raw")
        return [
            # Before Android 9, head counts only lines, and some builds of toybox have no dd.
            'first() { head -c $1 "$2" 2> /dev/null || dd if="$2" bs=$1 count=1 2> /dev/null; }',
            (f"first {size} {path} > piece-a" if samples == 1 else f"split -a 5 -b {size} {path} piece-") + " || exit",
            f"LC_ALL=C; n=0; for piece in piece-*; do {' && '.join(tensors)} && rm $piece || exit; n=$((n + 1)); done",
        ]

    def _arguments(self, level: str) -> tuple[list[str], str]:
        job, values = self._job, self._context.values
        arguments = ["--container", job.paths["model"], "--input_list", "list.txt", "--output_dir", "out", *self.flags]
        if "--profiling_level" in values["accepts"]:
            arguments += ["--profiling_level", level]
        elif not self.notes:
            self.notes.append(f"{self._tools.sdk} always times each layer, which makes its latency a little longer")
        names, record = [port["name"] for port in self._outputs], self._context.path("model", f"model/{RECORD}")
        flags, first_line = self._net_run.model_flags(job.paths["runtime"], names, record)
        return [*arguments, *flags], first_line

    def _check(self, folder: Path, samples: int) -> None:
        console, status = printed(self._job, folder, "console"), (folder / "status").read_text().strip()
        if status != "0" or has_failed(console) or fell_back(console):
            ending = f"exited with status {status}" if status != "0" else f"failed on {self._backend}"
            raise self._context.failure(f"{NET_RUN} {ending}.{explain(console)}")
        if not (folder / "diag.log").exists() or (folder / "outputs.bin").stat().st_size != samples * self.answer_bytes:
            raise self._context.failure(f"{NET_RUN} did not write its log and every output in full.{explain(console)}")
        if version := re.search(r"SNPE v(\S+)", console):
            self.version = version[1]
        if _STALE_CACHE in console:
            self.notes.append("a DLC has no offline cache for this chip, so SNPE prepares it on each load")

    def _diagnose(self, log: Path) -> Diagnosis:
        shutil.move(log, self._context.folder / log.name)
        with self._context.using_host():
            diagnosis = parse_diagnosis(self._tools.run("snpe-diagview", ["--input_log", log.name]))
        if fault := misplaced(diagnosis, self._backend):
            raise TaskError(f"{fault}, so its numbers would be another unit's. `edgepipe doctor` tests the backend.")
        return diagnosis


def _repeat(first: int, end: int, body: str) -> str:
    return f"n={first}; while [ $n -lt {end} ]; do {body}; n=$((n + 1)); done"
