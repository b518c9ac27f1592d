"""Runs one job: `python -m edgepipe.runner.harness JOB.json`.

It writes outputs.bin and report.json into the job's `results` folder. All statistics are left to the host.
"""

import gc
import json
import os
import pkgutil
import re
import resource
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edgepipe.runner.adapter import Adapter, RunnerError, Setup
from edgepipe.runner.tensors import Array, read_samples, write_samples


def _peak_memory_mb() -> float:
    if sys.platform == "linux":
        # getrusage would give the peak of the process that started this one, if that was higher.
        status = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(status[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _scheduled_ns() -> tuple[int, int]:
    """How long our threads have run, and how long they have waited for a core. Zeros where the system does not say."""
    threads = [file.read_text().split() for file in Path("/proc/self/task").glob("*/schedstat")]
    return sum(int(times[0]) for times in threads), sum(int(times[1]) for times in threads)


def _time(infer: Callable[[], list[Array]], protocol: dict[str, Any]) -> tuple[list[Array], dict[str, Any]]:
    clock = time.perf_counter_ns
    gc.disable()
    started = clock()
    outputs = infer()
    first_run_ns = clock() - started
    for _ in range(protocol["warmup"]):
        outputs = infer()
    durations: list[int] = []
    min_runs, max_runs = protocol["min_runs"], protocol["max_runs"]
    before = _scheduled_ns()
    deadline = clock() + protocol["min_seconds"] * 1e9
    while len(durations) < min_runs or (clock() < deadline and len(durations) < max_runs):
        started = clock()
        outputs = infer()
        durations.append(clock() - started)
    ran, waited = (now - then for now, then in zip(_scheduled_ns(), before, strict=True))
    return outputs, {
        "first_run_ms": first_run_ns / 1e6,
        "samples_ms": [duration / 1e6 for duration in durations],
        "waiting_share": waited / (ran + waited) if ran > 0 else None,
    }


def _run(job: dict[str, Any], make_adapter: Callable[[Setup], Adapter], results: Path) -> dict[str, Any]:
    if job["cpus"]:
        try:
            os.sched_setaffinity(0, job["cpus"])  # before the runtime starts its threads, which inherit it
        except OSError as error:
            raise RunnerError(f"cannot pin threads to CPUs {job['cpus']}: {error.strerror}") from None
    setup = Setup(**job["setup"], profile="profile" in (job["timing"] or ()))
    samples = read_samples(job["inputs"] or os.devnull)
    idle_mb = _peak_memory_mb()
    started = time.perf_counter()
    adapter = make_adapter(setup)
    report: dict[str, Any] = {"load_ms": (time.perf_counter() - started) * 1e3}
    if job["timing"]:
        outputs, timings = _time(adapter.bind(next(samples)), job["timing"])
        report |= timings | ({"profile": adapter.profile()} if setup.profile else {})
        answers = iter([outputs])
    else:
        answers = (adapter.bind(sample)() for sample in samples)
    write_samples(results / "outputs.bin", (dict(zip(setup.outputs, answer, strict=True)) for answer in answers))
    report |= {"peak_memory_mb": _peak_memory_mb(), "idle_memory_mb": idle_mb}
    adapter.save_state()
    if job["trace"]:
        adapter.trace(next(read_samples(job["inputs"])), results)
    cpus = sorted(os.sched_getaffinity(0)) if job["cpus"] else None
    return report | {"backend_used": adapter.backend_used, "settings": adapter.settings, "cpus": cpus}


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    signal.alarm(job["seconds"])  # ends it even where the link to the host has died unnoticed
    results = Path(job["results"])
    results.mkdir()
    make_adapter = pkgutil.resolve_name(job["adapter"])
    report = {"runtime_version": make_adapter.version}
    try:
        report |= _run(job, make_adapter, results) if job["setup"] else {}
    except RunnerError as error:
        report["error"] = str(error)
    (results / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1])
