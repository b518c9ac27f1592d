import zipfile

import onnx
import pytest
import yaml
from histories import commit
from zoo import dense


def copying(project, source, **more):
    step = {"inputs": {"a": source}, "outputs": {"b": "b"}, "run": "cp -r {{ inputs.a }} {{ outputs.b }}"}
    project.manifest(steps={"copy": step | more})


def lock(project):
    return yaml.safe_load((project / "net.lock").read_text())


def test_a_lock_is_sorted_stable_and_free_of_this_machine(project):
    onnx.save(dense(), project / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    project.manifest(model=str(project / "net.onnx"), runtimes=["onnxruntime"])
    project.run()
    text = (project / "net.lock").read_text()
    assert list(lock(project)["inputs"]) == ["beside the model: net.data", "model.source"]
    assert lock(project)["tools"]["onnx"] == onnx.__version__
    assert str(project.root) not in text
    assert yaml.safe_dump(lock(project), width=1000) in text
    project.build()
    project.run("--locked")
    assert (project / "net.lock").read_text() == text

    project.write("net.lock", text.replace(f"onnx: {onnx.__version__}", "onnx: 1.0.0"))
    project.write("net.data", bytes((project / "net.data").stat().st_size))
    refusal = project.run("--locked", status=2).stderr
    assert f"tools: onnx was 1.0.0, and is now {onnx.__version__}" in refusal
    assert "inputs: beside the model: net.data was" in refusal
    assert len(list(project.folder.glob("results/net/*/results.json"))) == 2


def test_locked_stops_before_any_work(project):
    project.write("data/a.txt", "one")
    copying(project, "data")
    assert "run once without --locked" in project.build("--locked", status=2).stderr
    project.build()
    project.write("data/.DS_Store", "junk")
    project.build("--locked")
    project.write("data/b.txt", "two")
    for command in ("build", "plan"):
        refusal = project.cli(command, "net.yaml", "--locked", status=2)
        assert "steps.copy.inputs.a was" in refusal.stderr
        assert not refusal.ran
    before = lock(project)
    project.build("--set", "steps.copy.inputs.a=data/b.txt")
    assert lock(project) == before
    assert "net.lock was updated, for steps.copy.inputs.a" in project.build()["notes"]


def test_what_git_does_not_hold_makes_a_run_dirty(project):
    project.write(".gitignore", "ignored.txt")
    for name in ("tracked.txt", "ignored.txt"):
        project.write(name, "one")
    step = {"inputs": {"a": "tracked.txt", "b": "ignored.txt"}, "run": "true"}
    project.manifest(steps={"read": step}, quantize="${METHOD:-minmax}")
    project.build()
    for name, dirty in (("tracked.txt", False), ("ignored.txt", True)):
        project.write(name, "two")
        commit(project.folder)
        assert project.build()["provenance"]["git"]["dirty"] == dirty
    project.env["METHOD"] = "mse"
    assert "inputs: quantize was" in project.build("--locked", status=2).stderr


def test_a_branch_stays_at_its_commit(project, server):
    project.env["HF_ENDPOINT"] = server.url
    server.files = {f"/o/r/resolve/{each * 40}/w.bin": each.encode() for each in "ab"}
    copying(project, "hf://o/r/w.bin")
    project.build()
    assert lock(project)["revisions"] == {"hf://o/r@main": "a" * 40}
    assert project.build()["tasks"]["ran"] == 0
    server.commit = "b" * 40
    project.cli("cache", "prune", "--all")
    project.build("--locked")
    assert (project / "results/net/steps/copy/b").read_text() == "a"


@pytest.mark.long
def test_indirect_packages_stay_at_their_versions(project):
    def publish(name, version, requires=""):
        with zipfile.ZipFile(project.write(f"wheels/{name}-{version}-py3-none-any.whl", b""), "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{name}.py", f"print('{version}')")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")

    publish("top", "1.0", "Requires-Dist: below\n")
    publish("below", "1.0")
    project.env |= {"UV_FIND_LINKS": (project / "wheels").as_uri(), "UV_OFFLINE": "1"}
    run = "{{ python }} -m below > {{ outputs.b }}"
    project.manifest(steps={"ask": {"requires": "top==1.0", "outputs": {"b": "b"}, "run": run}})
    project.build()
    assert list(lock(project)["packages"].values()) == [["below==1.0", "top==1.0"]]
    publish("below", "2.0")
    project.cli("cache", "prune", "--all")
    project.build("--locked")
    assert (project / "results/net/steps/ask/b").read_text() == "1.0\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format: 1\n<<<<<<< HEAD\ninputs:\n", "is damaged"),
        ("format: 2", "from a later edgepipe"),
        ("owner: someone else", "not a lock file"),
        ("format: 1\npackages: {a: [--index-url=x]}", "its packages are damaged"),
    ],
)
def test_a_lock_that_cannot_be_read_is_left_alone(project, text, message):
    project.manifest(steps={"a": {"run": "true"}})
    project.write("net.lock", text)
    assert message in project.build(status=2).stderr
    assert (project / "net.lock").read_text() == text
