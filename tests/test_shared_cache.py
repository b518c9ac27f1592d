"""Machines with their own caches, and one store between them."""

import shutil
import socket
import zipfile

import pytest
import zoo
from conftest import needs
from lab.servers import S3_SECRET, Servers, s3_variables

from edgepipe.engine.shared import SharedCache
from edgepipe.engine.tree import Blob, Tree
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.manifest.load import load_manifest
from edgepipe.planning.plan import Planner

TOKEN = "a-token-for-the-step"
STEPS = {
    "large": {"outputs": {"data": "data"}, "run": "head -c 3000000 /dev/zero > data", "env": {"TOKEN": "${TOKEN}"}},
    "small": {"inputs": {"data": "step://large/data"}, "outputs": {"n": "n"}, "run": "wc -c < {{ inputs.data }} > n"},
}
RAN, CACHED = (dict.fromkeys(STEPS, state) for state in ("ran", "cached"))


@pytest.fixture
def store(project):
    project.manifest(steps=STEPS)
    project.env |= {"EDGEPIPE_SHARED_CACHE": str(project.root / "team"), "TOKEN": TOKEN}
    return project.root / "team/edgepipe-shared"


def on_a_new_machine(project):
    for folder in (project.store, project / "results"):
        shutil.rmtree(folder, ignore_errors=True)
    built = project.build()
    assert (project / "results/net/steps/small/n").read_text().strip() == "3000000"
    assert (project / "results/net/steps/large/data").read_bytes() == bytes(3_000_000)
    return built


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_another_machine_builds_nothing_and_the_store_holds_no_secret(project, store):
    assert on_a_new_machine(project).steps == RAN
    shutil.rmtree(project.store)
    assert {each["state"] for each in project.plan().values()} == {"cached"}
    assert max(path.stat().st_size for path in project.store.glob("blobs/*")) < 100  # a plan fetches no model
    again = on_a_new_machine(project)
    assert (again.steps, again.stderr.count("warning")) == (CACHED, 0)
    assert not [path for path, content in contents(store).items() if TOKEN.encode() in content]
    project.env["TOKEN"] = "another"
    assert on_a_new_machine(project).steps == {"large": "ran", "small": "cached"}


def flip_a_bit_of_the_large_file(store):
    (blob,) = store.glob("blobs/*")
    blob.write_bytes(b"\1" + blob.read_bytes()[1:])


def swap_the_entries(store):
    one, other = store.glob("entries/*")
    swapped = {one: other.read_bytes(), other: one.read_bytes()}
    for path, content in swapped.items():
        path.write_bytes(content)


def rewrite_the_small_file(store):
    for path in store.glob("entries/*"):
        with zipfile.ZipFile(path) as entry:
            members = {name: entry.read(name) for name in entry.namelist()}
        with zipfile.ZipFile(path, "w") as entry:
            for name, content in members.items():
                entry.writestr(name, content if name.endswith(".json") else b"4000000\n")


DAMAGE = {
    "a flipped bit": flip_a_bit_of_the_large_file,
    "a changed small file": rewrite_the_small_file,
    "swapped entries": swap_the_entries,
    "cut entries": lambda store: [path.write_bytes(path.read_bytes()[:99]) for path in store.glob("entries/*")],
    "folders for files": lambda store: [path.unlink() or path.mkdir() for path in store.glob("*/*")],
    "expired files": lambda store: shutil.rmtree(store / "blobs"),
}


@pytest.mark.parametrize(
    "damage", [name if name == "a flipped bit" else pytest.param(name, marks=pytest.mark.long) for name in DAMAGE]
)
def test_damage_means_a_warning_and_a_rebuild_that_mends_it(project, store, damage):
    on_a_new_machine(project)
    DAMAGE[damage](store)
    built = on_a_new_machine(project)
    assert "ran" in built.steps.values()
    assert "warning: the shared cache" in built.stderr
    assert on_a_new_machine(project).steps == (RAN if damage == "folders for files" else CACHED)


def test_a_reader_writes_nothing(project, store):
    project.env["EDGEPIPE_SHARED_CACHE_READ_ONLY"] = "1"
    assert "nothing has been written there" in project.build().stderr
    assert not store.parent.exists()
    shutil.rmtree(project.store)
    project.env["EDGEPIPE_SHARED_CACHE_READ_ONLY"] = "0"
    project.build("--set", "steps.small.run=touch n")
    before, project.env["EDGEPIPE_SHARED_CACHE_READ_ONLY"] = contents(store), "1"
    assert on_a_new_machine(project).steps == {"large": "cached", "small": "ran"}
    assert contents(store) == before


@pytest.mark.parametrize("address", ["s3://user:hunter2@bucket/team", "ftp://localhost/team"])
def test_a_bad_address_is_refused(address, monkeypatch):
    monkeypatch.setenv("EDGEPIPE_SHARED_CACHE", address)
    with pytest.raises(InputError, match="EDGEPIPE_SHARED_CACHE") as refusal:
        SharedCache.configured(store=None)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["../out", "/etc/out", "out/../../x"])
def test_a_tree_from_elsewhere_stays_in_its_folder(name):
    assert Tree("out", {"out/a": Blob("ab", 1)}).is_safe
    assert not Tree("out", {name: Blob("ab", 1)}).is_safe


def test_only_a_cpu_answers_alike_on_another_machine(project):
    project.write("net.onnx", zoo.dense())
    project.manifest(model="net.onnx", runtimes={"mnn": None, "graphics": {"runtime": "mnn", "backend": "gpu"}})
    planner = Planner(load_manifest(project / "net.yaml"), Vault(), measures=True)
    tasks = {task.id: task for task in planner.first}
    assert ["device" in tasks[each.inference].values for each in planner.plan.variants] == [False, True]


@pytest.mark.long
def test_s3(project, store):
    if not shutil.which("rclone"):
        needs("the S3 server of the tests is rclone")
    with Servers(project.root, project.env) as servers:
        _, variables = servers.s3()
        project.env = servers.env | variables
        assert on_a_new_machine(project).steps == RAN
        assert on_a_new_machine(project).steps == CACHED
        bucket = project.root / "s3/data/bucket/team/edgepipe-shared"
        assert not [path for path, content in contents(bucket).items() if S3_SECRET.encode() in content]
        flip_a_bit_of_the_large_file(bucket)
        mended = on_a_new_machine(project)
        assert mended.steps == {"large": "ran", "small": "cached"}, mended.stderr
        assert on_a_new_machine(project).steps == CACHED

        project.env["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"
        refused = on_a_new_machine(project)
        assert (refused.steps, refused.stderr.count("warning: the shared cache")) == (RAN, 1)
        assert "not-the-secret" not in refused.stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.env |= s3_variables(f"http://127.0.0.1:{closed.getsockname()[1]}")
        unreachable = on_a_new_machine(project)
    assert (unreachable.steps, unreachable.stderr.count("goes on without it")) == (RAN, 1)
