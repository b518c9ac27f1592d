"""The manual's commands, as they are written there."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from zoo import cnn, write_photos

from edgepipe.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(f"docs/{each.name}" for each in ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = re.findall(r"^\s*(?:\w+=\S+ )?edgepipe (.*)", "".join(blocks(page, "sh")), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("arguments", [each for page in PAGES for each in commands(page)], ids=" ".join)
def test_every_command_is_one_that_edgepipe_takes(arguments):
    command, rest = main, list(arguments)
    while isinstance(command, click.Group) and rest:
        command = command.commands[rest.pop(0)]
    assert not command.make_context(command.name, rest).args


@pytest.mark.long
def test_from_a_model_to_a_nightly_run(project):
    project.write("net.onnx", cnn())
    write_photos(project)
    project.manifest("pipelines/nightly.yaml", manifests=["../manifests/net.yaml"])
    # Other tests share the cores, and must not make an alarm of that.
    calm = "\nregression: {min_change_ms: 1000}\nbenchmark: {min_seconds: 0}\n"
    elsewhere = re.compile("ssh://|--install")  # the devices' and the schedules' own tests have those
    for arguments in (
        each for page in ("README.md", "docs/history.md", "docs/pipelines.md") for each in commands(page)
    ):
        if not elsewhere.search(" ".join(arguments)):
            process = project.start(*arguments)
            _, stderr = process.communicate()
            assert process.returncode == 0 or (arguments[0] == "baseline" and "held it up" in stderr), stderr
        if arguments[0] == "init":
            project.write("manifests/net.yaml", (project / "manifests/net.yaml").read_text() + calm)
    assert (project / "schedules/edgepipe-nightly.timer").exists()
    (script,) = blocks("docs/api.md", "python")
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, env=project.env, text=True)
    assert printed.startswith("host/onnxruntime/cpu/int8 0.99")
