import os
import statistics
import subprocess
import sys
from types import SimpleNamespace

import pytest
import zoo

from edgepipe.devices.facts import Facts, clusters
from edgepipe.measure.configure import choose_cpus
from edgepipe.results.document import Status, VariantResult
from edgepipe.results.latency import summarize
from edgepipe.results.notes import collect_notes


@pytest.fixture
def dense(project):
    project.write("net.onnx", zoo.dense())
    project.manifest(model="net.onnx", runtimes=["onnxruntime"])
    return project


def test_every_run_measures_again_and_keeps_its_samples(dense):
    protocol = ("--set", "benchmark={processes: 3, min_runs: 22}")
    first, second = dense.run(*protocol), dense.run(*protocol)
    assert second["tasks"]["ran"] == 0
    assert second.ran == ["time host/onnxruntime/cpu/fp32"] * 3
    assert first["run_dir"] != second["run_dir"]
    (variant,) = second["variants"]
    latency = variant["latency_ms"]
    assert latency["samples"] != first["variants"][0]["latency_ms"]["samples"]
    assert [len(process) for process in latency["samples"]] == [22] * 3
    assert [latency[key] for key in ("low", "median", "high")] == sorted(map(statistics.median, latency["samples"]))
    assert latency["p90"] >= latency["low"]
    assert variant["backend_used"] == "cpu"
    host = second["provenance"]["devices"]["host"]
    if host["os"] == "linux":  # int8 answers and speeds depend on these
        assert {"sse4_1", "asimd"} & set(host["features"])
    assert min(variant["load_ms"], variant["first_run_ms"]) > 0
    assert 10 < variant["idle_memory_mb"] < variant["peak_memory_mb"] < 1000


def test_a_percentile_needs_enough_samples():
    latency = summarize([[1, 2, 900], [3, 4, 5], [2, 3, 4]], disturbed=False)
    assert (latency.low, latency.median, latency.high, latency.p90) == (2, 3, 4, None)
    assert summarize([list(range(101))], disturbed=False).p90 == 90


@pytest.mark.parametrize(
    ("samples", "note"),
    [
        ([[10, 11, 10] * 4] * 3, None),
        ([list(range(10, 22))] * 3, "slowed down by over 25% within each process"),
        ([[143] * 12, [281] * 12, [144] * 12], "processes disagree by over 25%"),
    ],
    ids=["steady", "heating up", "big or little"],
)
def test_timings_that_drift_or_have_two_modes_get_a_note(samples, note):
    variant = VariantResult("it/mnn/cpu/fp32", "it", "1", "mnn", "cpu", "fp32", 1, Status.OK)
    variant.latency_ms = summarize(samples)
    notes = collect_notes(SimpleNamespace(noting=[], ready=None), {}, [variant])
    assert [note in each for each in notes] == [True] * bool(note)


@pytest.mark.parametrize(
    ("runtime", "entry", "reason"),
    [
        ("mnn", {"backend": "gpu"}, "MNN has no opencl backend here"),
        ("mnn", {"backend": "npu"}, "no npu backend"),
        ("onnxruntime", {"backend": "gpu"}, "no CUDAExecutionProvider"),
    ],
)
def test_a_missing_backend_fails_its_variant_alone(dense, runtime, entry, reason):
    dense.manifest(model="net.onnx", runtimes={"absent": {"runtime": runtime, **entry}, "onnxruntime": {}})
    absent, present = dense.run(status=1)["variants"]
    assert (absent["status"], absent["latency_ms"], absent["backend_used"]) == ("failed", None, None)
    assert reason in absent["error"]
    assert present["status"] == "ok"


def test_an_impossible_pair_from_lists_is_skipped(dense):
    assert dense.run("--set", "runtimes.onnxruntime.precision=[fp32, fp16]").statuses == ["ok", "skipped"]


def test_a_stated_gate_that_cannot_be_applied_leaves_the_variant_unchecked(dense):
    (variant,) = dense.run("--set", "gates.min_agreement=1")["variants"]
    assert (variant["status"], "min_agreement needs" in variant["error"]) == ("unchecked", True)


def test_the_latency_gate(dense):
    (variant,) = dense.run("--set", "gates.max_latency_ms=1e-6", status=3)["variants"]
    assert "max_latency_ms" in variant["error"]
    assert (variant["speedup"], variant["model"]["path"]) == (None, None)


def test_a_model_that_draws_random_numbers_is_not_ok(dense):
    dense.write(
        "net.onnx", zoo.model("g (float[1,64] x) => (float[1,64] y) { n = RandomNormalLike(x)  y = Add(x, n) }")
    )
    assert dense.run(status=3).statuses == ["gate_failed"]


def test_a_model_whose_output_stands_still_is_unchecked_and_kept_apart(dense):
    dense.write("net.onnx", zoo.model("g (float[1,8] x) => (float[1,8] y) { y = Add(x, big) }", big=1e5))
    (variant,) = dense.run()["variants"]
    assert (variant["status"], variant["speedup"]) == ("unchecked", None)
    assert ".unchecked/" in variant["model"]["path"]


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="this system does not say how long threads wait")
def test_a_timing_on_a_crowded_machine_is_only_an_upper_bound(dense):
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(3)]
    allowed = os.sched_getaffinity(0)
    try:
        for pid in (0, *(each.pid for each in busy)):
            os.sched_setaffinity(pid, [min(allowed)])
        table = dense.cli("run", "net.yaml", "--set", "benchmark.processes=1").stdout
    finally:
        os.sched_setaffinity(0, allowed)
        for each in busy:
            each.kill()
            each.wait()
    *_, median, speedup, _ = next(line for line in table.splitlines() if line.startswith("host/")).split()
    assert (median[0], speedup) == ("<", "disturbed")


def test_big_and_little_cores_follow_their_top_speeds():
    found = clusters({0: 1800, 1: 1800, 2: 2400, 3: 2400, 4: 3200})
    facts = Facts("id", "linux", "aarch64", "cpu", [], 5, found)
    assert (choose_cpus("big", facts), choose_cpus("little", facts)) == ([2, 3, 4], [0, 1])
