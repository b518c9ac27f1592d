"""No secret reaches the terminal, a log, a result, a lock file, a report or the cache."""

import pytest
import zoo

from edgepipe.errors import InputError
from edgepipe.manifest.pipeline import load_suite

BASE = "model: net.onnx\nruntimes: [mnn]\n"
PRINTS = """
import json, os, urllib.parse
key = os.environ["KEY"]
print(urllib.parse.quote(key, safe=""), json.dumps(key), repr(key), key.splitlines()[1], os.environ["ftp_proxy"])
raise SystemExit(1)
"""


@pytest.mark.long
def test_nothing_that_commands_write_holds_one(project, server):
    server.files = {"/net.onnx?token=hunter1": zoo.dense().SerializeToString()}
    project.env |= {"API_KEY": "hunter2/é'+\nhunter3 line", "HF_TOKEN": "hf_hunter4_unnamed", "SIGNED": "hunter1"}
    project.write("prints.py", PRINTS)
    project.write("m.py", "import os\ndef score(*_):\n    raise ValueError(os.environ['HF_TOKEN'])")
    env = {"KEY": "${API_KEY}", "ftp_proxy": "socks5://me:hunter5@127.0.0.1"}
    address = server.url.replace("://", "://me:hunter6@hunter7@")
    project.manifest(
        steps={"prints": {"inputs": {"a": "prints.py"}, "env": env, "run": "{{ python }} {{ inputs.a }}"}},
        model=address + "/net.onnx?token=${SIGNED}",
        runtimes=["onnxruntime"],
    )
    answers = [project.run("--set", "metrics.m=m.py:score", status=2), project.run(status=1)]
    assert "${HF_TOKEN}" in answers[0].stderr
    assert "${API_KEY}" in answers[1].stderr
    assert answers[1].statuses == ["ok"]
    answers += [project.run("--set", "steps=~"), project.cli("plan", "net.yaml", "--json")]
    answers += [project.cli("report", "net.yaml", "--format", kind) for kind in ("markdown", "csv", "junit")]
    assert not [each for each in answers if "hunter" in each.stdout + each.stderr]
    written = [path for path in project.root.rglob("*") if path.is_file() and path.name != "net.yaml"]
    assert {".lock", ".log", ".html", ".json"} <= {path.suffix for path in written if project.folder in path.parents}
    assert not [path for path in written if b"hunter" in path.read_bytes()]


def test_a_repository_from_a_variable_is_pinned_without_its_name(project, server):
    project.env |= {"HF_ENDPOINT": server.url, "REPO": "hunter/private"}
    project.manifest(steps={"get": {"inputs": {"a": "hf://${REPO}/w.bin"}, "run": "true"}})
    answer, lock = project.run(), (project / "net.lock").read_text()
    assert server.commit in lock
    assert "hunter" not in lock + answer.stdout + answer.stderr


@pytest.mark.parametrize(
    "text",
    [
        BASE + "schedule: {webhook: '${HOOK}'}",
        BASE + "devices: {pi: 'ssh://me:hunter/2@pi'}",
        BASE + "calibration: 'https://me:hunter\N{FULLWIDTH NUMBER SIGN}2@host/a.zip'",
        "manifests: net.yaml\nschedule: {webhook: '${HOOK}'}",
    ],
)
def test_a_mistake_is_told_without_one(project, monkeypatch, text):
    monkeypatch.setenv("HOOK", "hooks.example/hunter2")
    with pytest.raises(InputError, match=r"is not|expected https") as refusal:
        load_suite(project.write("wrong.yaml", text))
    assert "hunter" not in str(refusal.value).partition("wrong.yaml")[2]


def test_an_experiment_is_named_without_one(project):
    project.write("net.yaml", BASE)
    project.manifest("all.yaml", manifests="net.yaml", matrix={"model": ["https://host/a.onnx?token=hunter2"]})
    assert load_suite(project / "all.yaml").experiments[0].name == "net-a"
