"""The example, from real installs, outside the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from project import QUICK, finish
from uv import find_uv_bin

pytestmark = pytest.mark.network


@pytest.fixture
def repository(project, request):
    """The working tree as a commit, without what git ignores."""
    root, copy = request.config.rootpath, project.root / "repository"
    listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=root, text=True)
    for name in filter(lambda name: (root / name).is_file(), listed.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        subprocess.run([*git, *command], check=True)
    return copy


def install(project, repository, requirement):
    """Returns a function that runs the installed command."""
    venv = project.root / "venv"
    subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, venv], check=True)
    options = ["-q", "--compile-bytecode", "--python", venv, "--constraint", repository / "constraints.txt"]
    subprocess.run([find_uv_bin(), "pip", "install", *options, requirement], check=True)

    def edgepipe(*args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return finish(subprocess.Popen([venv / "bin/edgepipe", *args], cwd=project.folder, env=project.env, **pipes))

    return edgepipe


@pytest.mark.long
def test_the_wheel_is_whole_and_runs_the_example(project, repository):
    subprocess.run([find_uv_bin(), "build", "-q", "--python", sys.executable, repository], check=True)
    (wheel,) = repository.glob("dist/*.whl")
    sources = {str(path.relative_to(repository)) for path in repository.glob("edgepipe/**/*.py")}
    sources |= {f"edgepipe/{path.relative_to(repository)}" for path in repository.glob("templates/**/*.*")}
    with zipfile.ZipFile(wheel) as archive:
        assert not sources - set(archive.namelist())

    edgepipe = install(project, repository, wheel)
    manifest = edgepipe("init", "--example", "inception_v3", "--json")["manifest"]
    answer = edgepipe("run", manifest, "--json", *QUICK)
    assert answer.statuses == ["ok"] * 4
    for full, small in zip(answer["variants"][::2], answer["variants"][1::2], strict=True):
        assert small["accuracy"]["cosine"] >= 0.98
        assert small["model"]["bytes"] / full["model"]["bytes"] == pytest.approx(0.25, abs=0.01)
    assert edgepipe("build", manifest, "--json")["tasks"]["ran"] == 0


@pytest.mark.long
def test_an_install_from_git_runs_the_example_and_it_knows_espresso(project, repository):
    edgepipe = install(project, repository, f"git+{repository.as_uri()}")
    manifest = edgepipe("init", "--example", "inception_v3", "--json")["manifest"]
    project.write("labels.csv", "coffee.png,967")
    coffee = "evaluation={source: pypi://scikit-image==0.26.0/skimage/data/coffee.png, labels: labels.csv}"
    answer = edgepipe("run", manifest, "--json", *QUICK, "--only", "*/mnn/*/fp32", "--set", coffee)
    assert answer["variants"][0]["accuracy"]["metrics"]["top1"] == 1
