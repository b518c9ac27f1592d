"""A user's folder, with a cache of its own, and the real command line."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass

import numpy as np
import onnx
import yaml
from PIL import Image

QUICK = ["--set", "benchmark={processes: 1, warmup: 0, min_runs: 2, min_seconds: 0}"]


@dataclass
class Answer:
    status: int
    stdout: str
    stderr: str

    def __getitem__(self, key):
        return json.loads(self.stdout)[key]

    @property
    def variants(self):
        return {variant["id"]: variant for variant in self["variants"]}

    @property
    def statuses(self):
        return [variant["status"] for variant in self["variants"]]

    @property
    def steps(self):
        return {step["name"]: step["status"] for step in self["steps"]}

    @property
    def ran(self):
        """The titles of the tasks that ran, from the progress lines."""
        return [line.split(" s  ", 1)[1] for line in self.stderr.splitlines() if line[6:10] == " s  "]


class Project:
    def __init__(self, root):
        self.root = root
        self.folder = root / "my project"
        self.folder.mkdir()
        self.prefix = []
        self.store = root / "cache" / "edgepipe-store"
        self.env = os.environ | {"EDGEPIPE_CACHE": str(root / "cache"), "EDGEPIPE_LOCK_DIR": str(root / "locks")}

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, onnx.ModelProto):
            onnx.save(content, path)
        elif isinstance(content, Image.Image):
            content.save(path)
        elif isinstance(content, np.ndarray):
            np.save(path, content)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(textwrap.dedent(content), encoding="utf-8")
        return path

    def manifest(self, file="net.yaml", **sections):
        self.write(file, yaml.safe_dump(sections, sort_keys=False))

    def start(self, *args, **options):
        command = [*self.prefix, sys.executable, "-m", "edgepipe", *map(str, args)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, text=True, **pipes | options)

    def cli(self, *args, status=0):
        return finish(self.start(*args), status)

    def run(self, *args, status=0):
        return self.cli("run", "net.yaml", "--json", *QUICK, *args, status=status)

    def build(self, *args, status=0):
        return self.cli("build", "net.yaml", "--json", *args, status=status)

    def plan(self, *args):
        return {task["title"]: task for task in self.cli("plan", "net.yaml", "--json", *args)["tasks"]}


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == status, stderr + stdout[:2000]
    assert "a bug in edgepipe" not in stderr
    assert not stderr.lstrip().startswith("Traceback")
    return Answer(process.returncode, stdout, stderr)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found
