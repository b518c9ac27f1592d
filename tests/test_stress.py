"""Many kills, many runs at once, and a full disk. None may give a wrong result, lose one, or leave a lock."""

import hashlib
import json
import random
import subprocess

import pytest
import zoo
from conftest import needs
from project import QUICK, finish

pytestmark = pytest.mark.long


@pytest.fixture
def expected(project):
    """From an undisturbed run, after which the cache is empty again."""
    zoo.classifier_project(project, runtimes=zoo.BOTH_INT8)
    answer = project.run()
    project.cli("cache", "prune", "--all")
    return figures(answer)


def figures(run):
    return [(each["status"], each["model"]["sha256"], each["accuracy"]) for each in run["variants"]]


def assert_all_is_right(project, expected):
    stored = [json.loads(path.read_text()) for path in project.folder.glob("results/net/*/results.json")]
    assert all(figures(run) == expected for run in stored)
    models = {
        hashlib.sha256(path.read_bytes()).hexdigest()
        for path in project.folder.glob("results/net/models/*/*/*/model.*")
    }
    assert models == {digest for _, digest, _ in expected}
    assert project.cli("cache", "verify", "--json")["damaged"] == 0
    assert figures(project.run("--locked")) == expected
    return len(stored)


def test_a_hundred_kills(project, expected):
    moments, lengths, finished = random.Random(0), [], 1
    for _ in range(2):
        lengths.append(project.run()["seconds"])
        finished += 1
    cold, cached = lengths
    for kill in range(100):
        if is_cold := kill % 10 == 5:
            project.cli("cache", "prune", "--all")
        process = project.start("run", "net.yaml", *QUICK)
        try:
            process.communicate(timeout=moments.uniform(0.1, cold if is_cold else cached + 0.3))
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
        assert process.returncode in (0, -9)
        finished += process.returncode == 0
    assert finished <= assert_all_is_right(project, expected) < 90


def test_eight_runs_at_once_build_each_thing_once(project, expected):
    alone = json.loads(next(project.folder.glob("results/net/*/results.json")).read_text())["tasks"]["ran"]
    answers = [finish(each) for each in [project.start("run", "net.yaml", "--json", *QUICK) for _ in range(8)]]
    assert sum(each["tasks"]["ran"] for each in answers) == alone
    assert assert_all_is_right(project, expected) == 9


def test_a_full_disk_under_the_cache(project, expected):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        needs("this machine has no user namespaces, for a small disk")
    small, statuses = project.root / "small", set()
    small.mkdir()
    mount = 'mount -t tmpfs -o size=$1k none "$2"; export EDGEPIPE_CACHE="$2"; shift 2; exec "$@"'
    for kilobytes in random.Random(0).sample(range(4, 700, 4), 6):
        project.prefix = ["unshare", "-rm", "sh", "-ec", mount, "sh", str(kilobytes), str(small)]
        process = project.start("run", "net.yaml", "--json", "--out", "cramped", *QUICK)
        stdout, stderr = process.communicate(timeout=300)
        statuses.add(process.returncode)
        assert "Traceback" not in stderr, stderr
        if process.returncode:
            assert "disk is full" in stderr or "No space left" in stderr, stderr
        for variant, (_, _, accuracy) in zip(json.loads(stdout).get("variants", ()), expected, strict=False):
            assert variant["status"] == "failed" or variant["accuracy"] == accuracy
    project.prefix = []
    assert 1 in statuses <= {0, 1}
    assert_all_is_right(project, expected)
