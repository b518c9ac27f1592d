import json
import shutil

import pytest
from histories import ID, as_run, commit, document, git, store, variant
from project import Project
from zoo import cnn, dense, write_photos

from edgepipe.history.runs import Shelf
from edgepipe.results.document import Judgement, Status, Verdict

# On any machine: only a great change counts, and a disturbed run is made again.
STEADY = {"benchmark": {"min_runs": 5, "min_seconds": 0}, "regression": {"min_change": 2}}


def undisturbed(project, *args, status):
    for _ in range(10):
        process = project.start("run", "net.yaml", "--json", *args)
        stdout, stderr = process.communicate(timeout=300)
        answer = json.loads(stdout)
        reasons = [each["regression"]["reason"] for each in answer["variants"]]
        if not any("held it up" in reason or "disturbed" in reason for reason in reasons):
            assert process.returncode == status, stderr
            return answer
        shutil.rmtree(project / answer["run_dir"])
    pytest.fail("this machine was never quiet")


@pytest.mark.long
@pytest.mark.alone
def test_the_whole_story(project, tmp_path):
    write_photos(project)
    project.write("net.onnx", cnn(width=8))
    runtimes = {"onnxruntime": {"precision": ["fp32", "int8"], "threads": 1}}
    project.manifest(model="net.onnx", preprocess={"std": 255}, calibration="photos", runtimes=runtimes, **STEADY)
    first = undisturbed(project, status=0)
    assert {each["regression"]["verdict"] for each in first["variants"]} == {"no_baseline"}
    first_commit = commit(project.folder)
    stored = git(project.folder, "ls-files", "results", "*.lock").split()
    assert stored == ["net.lock", "results/net/.gitignore", f"{first['run_dir']}/results.json"]

    project.write("net.onnx", cnn(width=192))
    assert "inputs: model.source was" in project.cli("run", "net.yaml", "--locked", status=2).stderr
    second = undisturbed(project, status=3)
    assert second["provenance"]["git"] == {"commit": first_commit, "dirty": True}
    for each in second["variants"]:
        assert each["regression"]["verdict"] == "regressed"
        assert each["regression"]["again_ms"]
    assert "2 regressed" in (project / second["run_dir"] / "report.html").read_text()
    commit(project.folder)

    (found,) = project.cli("compare", "HEAD~1", "HEAD", "--json", status=3)["experiments"]
    assert (found["before"]["run_id"], found["after"]["run_id"]) == (first["run_id"], second["run_id"])
    assert [(each["kind"], each["name"]) for each in found["changes"]] == [("input", "model.source")]
    assert [each["regression"]["verdict"] for each in found["variants"]] == ["regressed"] * 2
    assert "input model.source" in project.cli("history", "net.yaml").stdout

    (tmp_path / "elsewhere").mkdir()
    clone = Project(tmp_path / "elsewhere")
    git(clone.folder, "clone", "-q", project.folder, ".")
    git(clone.folder, "checkout", "-q", first_commit)
    again = clone.run("--locked")
    assert again["tasks"]["cached"] == 0
    assert again["provenance"]["git"] == {"commit": first_commit, "dirty": False}
    for old, new in zip(first["variants"], again["variants"], strict=True):
        assert (new["accuracy"], new["model"]["sha256"]) == (old["accuracy"], old["model"]["sha256"])


def test_two_branches_merge_their_runs_and_pins(project):
    store(project, document(0, [variant()]))
    commit(project.folder)
    for number, branch in enumerate(("one", "other"), 1):
        git(project.folder, "checkout", "-q", "-b", branch, "main")
        store(project, document(number, [variant()]))
        project.cli("baseline", "latest")
        commit(project.folder)
    git(project.folder, "merge", "-q", "--no-edit", "one")
    assert project.cli("history", "--json")["experiments"][0]["runs"] == 3
    found = project.cli("compare", "baseline", "000001", "--json")["experiments"][0]
    assert found["before"]["run_id"] == "20260101-000002-0000000"


def test_a_run_is_found_by_id_folder_and_revision(project):
    project.write("notes.txt", "")
    base = commit(project.folder)
    tools = [{"MNN": "3.6.1"}, {"MNN": "3.6.2"}]
    first = store(project, document(1, [variant(10)], tools=tools[0], git={"commit": base, "dirty": False}))
    store(project, document(2, [variant(20)], tools=tools[1], git={"commit": base, "dirty": True}))
    for word in (first.parent.name, "000001", first.parent, first, "HEAD", "previous"):
        (found,) = project.cli("compare", word, "--json", status=3)["experiments"]
        assert found["changes"] == [{"kind": "tool", "name": "MNN", "before": "3.6.1", "after": "3.6.2"}]
        assert found["variants"][0]["regression"]["change"] == pytest.approx(1)
    assert "10.0 → 20.0" in project.cli("compare", "previous", status=3).stdout
    assert "are both the run" in project.cli("compare", "latest", "net", status=2).stderr
    assert "several run ids" in project.cli("compare", "20260101", status=2).stderr
    assert "no stored run goes by nonsense" in project.cli("compare", "nonsense", status=2).stderr


def test_a_run_that_only_git_has_can_be_compared(project):
    old = store(project, document(1, [variant(10), variant(name="host/gone/cpu/fp32")]))
    commit(project.folder)
    shutil.rmtree(old.parent)
    store(project, document(2, [variant(10), variant(name="host/new/cpu/fp32")]))
    (found,) = project.cli("compare", "HEAD", "--json")["experiments"]
    verdicts = {each["id"]: each["regression"]["verdict"] for each in found["variants"]}
    assert verdicts == {ID: "unchanged", "host/new/cpu/fp32": "no_baseline", "host/gone/cpu/fp32": "inconclusive"}


def test_a_revision_prefers_a_whole_run_and_says_when_it_has_none(project):
    store(project, document(1, [variant()]))
    store(project, document(2, [], only=["*/int8"]))
    commit(project.folder)
    store(project, document(3, [variant(None, status=Status.GATE_FAILED)]))
    for word in ("HEAD", "previous"):
        assert not project.cli("compare", word, "--json", status=3)["notes"]
    project.write("net.yaml", "changed")
    git(project.folder, "add", "net.yaml")
    git(project.folder, "commit", "-qm", "never run")
    assert "HEAD has no run of its own" in project.cli("report", "HEAD", "--format", "markdown").stdout


def test_a_long_regression_keeps_the_runs_before_it(project):
    for number in range(300):
        verdict = Verdict.REGRESSED if number else Verdict.NO_BASELINE
        store(project, document(number, [variant(regression=Judgement(verdict, ""))]))
    assert len(Shelf(project / "results/net").background(as_run(document(300, [variant()])))) == 300


def test_a_pinned_trial_is_no_baseline_of_the_manifest(project):
    store(project, document(0, [variant()], overrides=["model.source"]))
    assert "It was a trial" in project.cli("baseline", "latest").stderr
    store(project, document(1, [variant()]))
    assert "no stored run goes by baseline" in project.cli("compare", "baseline", status=2).stderr


@pytest.mark.long
def test_a_file_name_that_is_not_text_leaves_a_readable_run(project):
    project.write("net.onnx", cnn())
    write_photos(project)
    project.write("photos/caf\udce9.png", b"junk")
    project.manifest(model="net.onnx", evaluation="photos", runtimes=["onnxruntime"])
    assert project.run(status=2).statuses == ["failed"]
    assert project.cli("history", "--json")["notes"] == []


def test_damaged_files_are_named_and_skipped(project):
    paths = [store(project, document(number, [variant()])) for number in range(7)]
    sound = paths[0].read_text()
    damage = [sound[:200], "", "<<<<<<< HEAD\n" + sound, sound.replace('"median": 10.0', '"median": "x"')]
    for path, text in zip(paths[1:], [*damage, '{"format": 2}'], strict=False):
        path.write_text(text)
    paths[0].write_text("\ufeff" + sound)
    answer = project.cli("history", "--json")
    assert answer["experiments"][0]["runs"] == 2
    assert all(path.parent.name in answer.stderr for path in paths[1:6])
    assert "from a later edgepipe" in answer.stderr
    assert paths[1].parent.name in project.cli("report", "--format", "markdown").stderr


def test_history_keeps_devices_apart_and_leaves_out_trials(project):
    store(project, document(0, [variant(10)]))
    store(project, document(1, [variant(30, device_id="other")]))
    store(project, document(2, [variant(50)], overrides=["model.source"]))
    store(project, document(3, [variant(70, throttled=True)]))
    series = project.cli("history", "--json")["experiments"][0]["series"]
    assert [[each["median_ms"] for each in trend["readings"]] for trend in series] == [[10, None], [30]]


def test_only_a_sound_measurement_can_be_pinned(project):
    store(project, document(0, [variant(emulated=True), variant(None, "host/a/cpu/fp32", status=Status.FAILED)]))
    assert "it is emulated" in project.cli("baseline", "latest", status=2).stderr


@pytest.mark.long
def test_a_run_tells_what_vanished_or_broke(project):
    project.write("net.onnx", dense())
    project.manifest(model="net.onnx", runtimes=["onnxruntime", "mnn"])
    project.run()
    assert project.run("--only", "*/mnn/*")["vanished"] == []
    project.manifest(model="net.onnx", runtimes=["onnxruntime"], gates={"max_latency_ms": 1e-9})
    answer = project.run(status=3)
    assert answer["vanished"] == [ID]
    assert answer["variants"][0]["regression"]["verdict"] == "regressed"
