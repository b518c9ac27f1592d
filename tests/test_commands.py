import hashlib
import json
import os
import pty
import subprocess

import pytest
import zoo
from project import QUICK


def test_run_prints_a_table_and_stores_the_document_that_json_prints(project):
    zoo.classifier_project(project)
    project.env["HOME"] = str(project.root)
    lines = project.cli("run", "net.yaml", *QUICK).stdout.splitlines()
    assert lines[1].split() == "variant size in int8 cosine agreement median ms speed-up status".split()  # noqa: SIM905
    assert [line.split()[-1] for line in lines[2:6]] == ["ok"] * 4
    assert (project / lines[-2].removeprefix("Results: ")).is_file()
    assert (project / lines[-1].removeprefix("Report:  ")).is_file()

    answer = project.run("--out", project / "elsewhere")
    stored = (project / answer["run_dir"] / "results.json").read_text()
    assert json.loads(stored) == json.loads(answer.stdout)
    assert answer["format"] == 1
    assert str(project.root) not in stored
    for model in (variant["model"] for variant in answer["variants"]):
        content = (project / model["path"]).read_bytes()
        assert (len(content), hashlib.sha256(content).hexdigest()) == (model["bytes"], model["sha256"])


def test_results_name_the_commit(project):
    project.manifest(steps={"a": {"run": "true"}})
    git = ["git", "-C", project.folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *command], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert project.run()["provenance"]["git"] == {"commit": commit, "dirty": False}
    project.manifest(steps={"b": {"run": "true"}})
    assert project.run()["provenance"]["git"]["dirty"]


def test_a_terminal_shows_what_is_running(project):
    project.manifest(steps={"nap": {"run": "sleep 0.6"}})
    project.env["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    process = project.start("build", "net.yaml", stderr=terminal)
    process.communicate()
    os.close(terminal)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    assert process.returncode == 0
    assert "0 of 1 tasks done" in shown
    assert "step nap" in shown


def test_only_builds_no_more_than_its_variants_need(project):
    zoo.classifier_project(project, steps={"unrelated": {"run": "false"}})
    answer = project.build("--only", "*/mnn/*/fp32")
    assert list(answer.variants) == ["host/mnn/cpu/fp32"]
    assert "calibrate" not in answer.ran


def test_plan_draws_a_graph_and_runs_nothing(project):
    zoo.classifier_project(project)
    graph = project.cli("plan", "net.yaml", "--mermaid").stdout
    nodes = {line.split('"')[1]: line.split("[")[0].strip() for line in graph.splitlines() if '["' in line}
    assert graph.startswith("flowchart LR")
    assert f"{nodes['convert mnn']} --> {nodes['quantize mnn']}" in graph
    assert not os.listdir(project.store / "actions")


@pytest.mark.parametrize("options", [(), ("--calibration", "photos")])
def test_init_writes_a_manifest_that_runs_and_never_overwrites(project, options):
    project.write("my net #1.onnx", zoo.cnn("n,3,h,w"))
    zoo.write_photos(project)
    path = project.cli("init", "my net #1.onnx", "--json", *options)["manifest"]
    assert project.cli("run", path, "--json", *QUICK).statuses == ["ok"] * (4 if options else 2)
    project.write(path, "mine")
    assert "exists already" in project.cli("init", "my net #1.onnx", status=2).stderr
    assert (project / path).read_text() == "mine"


def test_inspect(project):
    project.write("net.onnx", zoo.cnn("n,3,24,32"))
    found = project.cli("inspect", "net.onnx", "--json")
    assert found["inputs"] == [{"name": "image", "dtype": "float32", "shape": ["n", 3, 24, 32]}]
    assert (found["parameters"], found["operators"]["Conv"]) == (2922, 2)
    assert "[n, 3, 24, 32]" in project.cli("inspect", "net.onnx", "--layers").stdout


def test_schema_is_json(project):
    assert "runtimes" in project.cli("schema")["$defs"]["Manifest"]["properties"]


def test_cache_reports_verifies_and_drops_the_least_recently_used(project):
    for name in ("old", "new"):
        project.manifest(steps={name: {"outputs": {"o": "o"}, "run": f"yes {name} | head -c 100000 > o"}})
        project.build()
    assert project.cli("cache", "--json")["bytes"] > 200_000
    assert project.cli("cache", "prune", "--json")["entries"] == 2
    assert project.cli("cache", "prune", "--max-size", "150kB", "--json")["entries"] == 1
    assert project.build().steps == {"new": "cached"}
    (blob,) = (project.store / "blobs").iterdir()
    blob.chmod(0o644)
    blob.write_text("rot")
    assert project.cli("cache", "verify", "--json")["damaged"] == 1


@pytest.mark.parametrize(
    "args", [("run", "gone.yaml"), ("run", "."), ("inspect", "gone.onnx"), ("init", "--example=x")]
)
def test_bad_usage_exits_2_with_a_document(project, args):
    answer = project.cli(*args, "--json", status=2)
    assert answer["error"] == answer.stderr.strip()
