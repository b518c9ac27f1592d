"""Interruptions, runs side by side, and a damaged cache."""

import os
import signal

import psutil
import pytest
import zoo
from project import QUICK, finish, wait_until


def processes_of(project):
    """All that work in its cache, however far they have strayed from their parent."""
    found = [each.info | {"pid": each.pid} for each in psutil.process_iter(["cwd", "status"])]
    return [each for each in found if (each["cwd"] or "").startswith(str(project.root)) and each["status"] != "zombie"]


def gated_step(project):
    """It writes half of its output, then waits for the file `go`."""
    run = """
        echo started >> "$HERE/starts"
        echo half > out.txt
        {{ python }} -c 'import os, time; os.fork() or (os.setsid(), time.sleep(300))'
        until [ -e "$HERE/go" ]; do sleep 0.02; done
        echo whole > out.txt
    """
    project.manifest(steps={"slow": {"env": {"HERE": str(project.folder)}, "outputs": {"o": "out.txt"}, "run": run}})


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGKILL, -9)])
def test_an_interrupted_run_leaves_no_child_no_partial_entry_and_no_lock(project, sent, status):
    gated_step(project)
    process = project.start("build", "net.yaml")
    wait_until(lambda: (project / "starts").exists() and len(processes_of(project)) >= 4)
    process.send_signal(sent)
    finish(process, status)
    wait_until(lambda: not processes_of(project))
    assert not os.listdir(project.store / "actions")
    assert not os.listdir(project.store / "runs")

    project.write("go", "")
    assert project.build().steps == {"slow": "ran"}
    assert (project / "results/net/steps/slow/out.txt").read_text() == "whole\n"
    assert not processes_of(project)


def test_two_runs_share_one_build_and_pruning_spares_them(project):
    gated_step(project)
    first = project.start("build", "net.yaml", "--json")
    wait_until((project / "starts").exists)
    second = project.start("build", "net.yaml", "--json")
    assert f"waiting for process {first.pid}" in second.stderr.readline()
    project.cli("cache", "prune", "--all")
    project.write("go", "")
    assert [finish(each).steps["slow"] for each in (first, second)] == ["ran", "cached"]
    assert (project / "starts").read_text() == "started\n"


def test_a_timing_waits_for_the_builds_of_other_runs(project):
    project.write("net.onnx", zoo.dense())
    project.manifest("timed.yaml", model="net.onnx", runtimes=["onnxruntime"])
    gated_step(project)
    builder = project.start("build", "net.yaml")
    wait_until((project / "starts").exists)
    timer = project.start("run", "timed.yaml", *QUICK)
    waited = any("waiting for other edgepipe work" in line for line in timer.stderr)
    project.write("go", "")
    finish(builder), finish(timer)
    assert waited


@pytest.mark.parametrize("hidden", [False, True])
def test_a_damaged_blob_is_rebuilt(project, hidden):
    project.manifest(steps={"make": {"outputs": {"o": "out.txt"}, "run": "echo right > out.txt"}})
    project.build()
    (blob,) = (project.store / "blobs").iterdir()
    before = blob.stat()
    blob.chmod(0o644)
    blob.write_text("wrong\n")
    if hidden:
        os.utime(blob, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.build("--out", "other").steps == {"make": "ran"}
    assert (project / "other/net/steps/make/out.txt").read_text() == "right\n"


def test_an_input_that_changes_during_its_task_is_not_cached(project):
    project.write("in.txt", "old")
    env = {"ORIGINAL": str(project / "in.txt")}
    project.manifest(steps={"race": {"inputs": {"a": "in.txt"}, "env": env, "run": 'echo new > "$ORIGINAL"'}})
    assert "in.txt changed during the run" in project.build(status=1).stderr


def test_the_cache_never_takes_over_a_folder_of_the_users(project):
    project.store.mkdir(parents=True)
    (project.store / "thesis.txt").write_text("mine")
    assert "did not make" in project.cli("cache", "prune", "--all", status=2).stderr
    assert os.listdir(project.store) == ["thesis.txt"]
