import json
import os
import subprocess
import sys
import time

import pytest
import zoo
from hypothesis import given
from hypothesis import strategies as st
from project import QUICK
from pydantic import TypeAdapter

from edgepipe.engine import digests
from edgepipe.engine.cache import Cache
from edgepipe.engine.capacity import Capacity
from edgepipe.engine.job import Job
from edgepipe.engine.keys import fingerprint
from edgepipe.engine.observer import Observer
from edgepipe.engine.result import Result
from edgepipe.engine.session import open_session
from edgepipe.engine.task import Kind, Needs, Task
from edgepipe.engine.tree import Blob, Tree, digest_of
from edgepipe.engine.vault import Vault
from edgepipe.manifest.load import load_manifest
from edgepipe.planning.plan import Planner


def test_every_task_survives_json_and_holds_no_path_or_secret(project, monkeypatch):
    monkeypatch.setenv("EDGEPIPE_LOCK_DIR", project.env["EDGEPIPE_LOCK_DIR"])
    monkeypatch.setenv("TOKEN", "hunter2-secret")
    step = {"inputs": {"m": str(project / "net.onnx")}, "outputs": {"m": "m.onnx"}, "env": {"T": "${TOKEN}"}}
    zoo.classifier_project(
        project,
        steps={"copy": step | {"run": "cp {{ inputs.m }} {{ outputs.m }}"}},
        model={"source": "step://copy/m", "task": "classification"},
    )
    vault, tasks = Vault(), TypeAdapter(list[Task])

    def round_trip(originals):
        copies = tasks.validate_json(tasks.dump_json(originals))
        assert copies == originals
        return copies

    plan = Planner(load_manifest(project / "net.yaml", QUICK[1:]), vault, measures=True)
    with open_session(Cache(project.root / "cache"), vault, "scope") as session:
        outcomes = session.run(round_trip(plan.first), Observer(), Capacity()).outcomes.values()
    assert [each.error for each in outcomes if each.error] == []
    assert len(outcomes) > len(plan.first), "the graph grew"
    text = tasks.dump_json(round_trip([each.task for each in outcomes])).decode()
    assert str(project.root) not in text
    assert "hunter2" not in text


def test_the_coordinator_imports_nothing_heavy(project):
    zoo.classifier_project(project)
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
        "from edgepipe.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, "run", "net.yaml", *QUICK]
    done = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, text=True, check=True)
    modules = set(done.stderr.splitlines()[-1].split())
    assert "edgepipe.engine.pool" in modules
    assert not modules & {"numpy", "onnx", "onnxruntime", "MNN", "PIL"}


def test_files_are_hashed_again_only_when_they_may_have_changed(tmp_path, monkeypatch):
    hashed, real = [], digests.digest_of_file
    monkeypatch.setattr(digests, "digest_of_file", lambda path: hashed.append(path) or real(path))
    file = tmp_path / "file"
    file.write_text("old")
    time.sleep(0.1 if file.stat().st_ctime_ns % 10**9 else 2.1)

    def digest_in_a_new_run():
        memo = digests.FileDigests(tmp_path / "memo")
        digest = memo.of(str(file))
        memo.save(tmp_path)
        return digest

    old = digest_in_a_new_run()
    assert (digest_in_a_new_run(), len(hashed)) == (old, 1)
    before = file.stat()
    file.write_text("new")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest_in_a_new_run() != old


def job(name, kind=Kind.BUILD, **needs):
    return Job(Task(name, "f", kind, needs=Needs(**needs)), {}, {}, {}, name)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 1500), st.booleans()), max_size=20))
def test_capacity_runs_everything_within_its_limits_and_timings_alone(needs):
    capacity, running, finished = Capacity(cores=4, memory_mb=1000), [], 0
    for number, (cores, memory_mb, timing) in enumerate(needs):
        capacity.add(job(str(number), Kind.TIMING if timing else Kind.BUILD, cores=cores, memory_mb=memory_mb))
    while finished < len(needs):
        running += iter(capacity.next_job, None)
        if len(running) > 1:
            assert sum(map(capacity.cores_for, running)) <= 4
            assert sum(each.memory_mb for each in running) <= 1000
            assert all(each.task.kind is Kind.BUILD for each in running)
        capacity.release(running.pop(0))
        finished += 1


scalars = st.none() | st.booleans() | st.integers(-2, 2) | st.text("01a", max_size=2)
params = st.dictionaries(st.sampled_from("abc"), scalars | st.lists(scalars, max_size=2), max_size=2)
files = st.dictionaries(st.sampled_from(["d/a", "d/b"]), st.builds(Blob, st.sampled_from("xy"), st.just(1)))
ingredients = st.tuples(params, params, files)


@given(ingredients, ingredients)
def test_keys_are_equal_exactly_when_their_ingredients_are(first, second):
    def key(name, params, values, files):
        return digest_of(fingerprint(Task(name, "f", params=params), {"in": Tree("d", files)}, values))

    same = json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)
    assert (key("one", *first) == key("other", *second)) == same


def test_an_edited_or_misplaced_entry_is_not_believed():
    sealed = Result(value={"cosine": 0.5}).seal("key")
    assert Result.unseal(sealed, "key").value == {"cosine": 0.5}
    assert Result.unseal(sealed, "another key") is None
    sealed["body"]["value"]["cosine"] = 0.99
    assert Result.unseal(sealed, "key") is None


def test_a_graph_with_a_missing_task_is_refused(tmp_path):
    with open_session(Cache(tmp_path), Vault(), "scope") as session, pytest.raises(ValueError, match="missing"):
        session.plan([Task("a", "f", after=("b",))])


def nothing(probe):
    return Result()


def test_tasks_in_order_wait_for_their_turn_and_outlive_a_failure(project):
    fine, broken = f"{__name__}:nothing", f"{__name__}:absent"
    tasks = [
        Task("first", fine, Kind.PROBE, after=("late",), in_order=True),
        Task("second", fine, Kind.PROBE, in_order=True),
        Task("late", broken, Kind.PROBE),
    ]
    with open_session(Cache(project.root / "cache"), Vault(), "scope") as session:
        outcomes = session.plan(tasks).outcomes
    assert [(name, each.state) for name, each in outcomes.items()] == [
        ("late", "failed"),
        ("first", "skipped"),
        ("second", "ran"),
    ]
