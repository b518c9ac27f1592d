"""A runtime that another distribution adds."""

import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest
import zoo
from project import QUICK
from uv import find_uv_bin


@pytest.fixture
def source(project):
    project.write("net.onnx", zoo.dense())
    project.manifest(model="net.onnx", runtimes={"dense": {"options": {"accumulate_in_double": True}}})
    return shutil.copytree(Path(__file__).with_name("dense_runtime"), project.root / "source")


def install(project, source, site="site"):
    """Beside the environment, which other tests share."""
    options = [
        "-q",
        "--offline",
        "--no-cache",
        "--reinstall",
        "--python",
        sys.executable,
        "--target",
        project.root / site,
    ]
    subprocess.run([find_uv_bin(), "pip", "install", *options, source], check=True)
    project.env["PYTHONPATH"] = ":".join(map(str, project.root.glob("site*")))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_it_converts_runs_and_profiles_and_its_code_is_in_the_keys(project, source):
    assert 'unknown runtime "dense"' in project.run(status=2).stderr
    install(project, source)
    answer = project.cli("profile", "net.yaml", "--json", *QUICK)
    assert [each["status"] for each in answer["run"]["variants"]] == ["ok"]
    assert [layer["type"] for layer in answer["variants"][0]["layers"]] == ["MatMul"]
    assert "arr_0" in (project / answer["run"]["run_dir"] / "report.html").read_text()
    assert project.run()["tasks"]["ran"] == 0

    # Neither change shows in its version. Stale results would pass the gates, or fail only in the timing.
    edit(source / "src/dense_runtime/adapter.py", "values @ weights", "values @ -weights")
    install(project, source)
    assert "the code of dense_runtime changed" in project.plan()["convert dense"]["reasons"][0]
    wrong = project.run(status=3)
    assert not {"import model", "run the float reference"} & set(wrong.ran)
    edit(source / "src/dense_runtime/convert.py", "(weights[", "(-weights[")
    install(project, source)
    assert project.run().statuses == ["ok"]
    assert (
        "dense has only a Python runner"
        in project.run("--set", "devices.host={url: local, runner: native}", status=2).stderr
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("src/dense_runtime/runtime.py", "class Options", "import absent\nclass Options", "No module named 'absent'"),
        ("src/dense_runtime/runtime.py", 'name="dense"', 'name="other"', "is no Runtime of that name"),
        ("pyproject.toml", '= "dense_runtime"', '= "dense_runtime.runtime:RUNTIME"', "no top-level package"),
    ],
)
def test_a_broken_one_is_named_and_stops_no_other(project, source, file, old, new, message):
    edit(source / file, old, new)
    install(project, source)
    said = project.cli("plan", "net.yaml", status=2).stderr
    assert "the runtime dense, from dense-runtime 1.0" in said
    assert message in said
    project.manifest(model="net.onnx", runtimes=["onnxruntime"])
    assert project.plan()


def test_two_of_one_name_are_refused(project, source):
    install(project, source)
    edit(source / "pyproject.toml", '"dense-runtime"', '"dense-fork"')
    (source / "src/dense_runtime").rename(source / "src/dense_fork")
    install(project, source, "site2")
    assert "dense-fork 1.0 and dense-runtime 1.0 each add" in project.cli("plan", "net.yaml", status=2).stderr


@pytest.mark.long
@pytest.mark.network
def test_its_python_adapter_travels_to_a_board(equipped, lab, source):
    install(equipped, source)
    board = lab.ssh("board", target={"os": "linux", "abi": "aarch64", "python": "3.11", "glibc": "2.36"})
    equipped.manifest(model="net.onnx", runtimes=["dense"], devices={"board": board})
    equipped.prefix = []  # the lab has no network, for the wheels
    equipped.build()
    equipped.prefix = lab.prefix
    assert equipped.run().statuses == ["ok"]


@pytest.mark.long
def test_its_own_cpp_adapter_is_compiled(project, lab_packages, source):
    package = source / "src/dense_runtime"
    (package / "runtime.py").write_text(
        "from dataclasses import replace\nfrom edgepipe.runtimes.onnxruntime import runtime\n"
        "RUNTIME = replace(runtime.RUNTIME, name='dense', adapter=None)"
    )
    shutil.copy(resources.files("edgepipe.runtimes.onnxruntime") / "adapter.cpp", package)
    edit(package / "adapter.cpp", "OrtGetApiBase()->GetVersionString()", '"its own"')
    install(project, source)
    project.manifest(model="net.onnx", runtimes=["dense"], sdks={"dense": str(lab_packages / "sdk")})
    (variant,) = project.run()["variants"]
    assert (variant["status"], variant["runner"], variant["runtime_version"]) == ("ok", "native", "its own")
