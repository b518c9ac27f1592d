"""A real scheduler, and real workers that each have their own cache."""

import contextlib
import dataclasses
import http.client
import os
import resource
import shutil
import signal
import socket
import ssl
import stat
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import zoo
from conftest import needs
from hypothesis import given
from hypothesis import strategies as st
from lab.servers import S3_SECRET, Servers
from project import QUICK, finish, wait_until
from snpe_stand_in.install import NEW, compile_programs, install
from test_pools import pool_project, seats
from test_snpe import SM8550, snapdragon

import edgepipe
from edgepipe.cluster import transfer
from edgepipe.cluster.equipment import Equipment
from edgepipe.cluster.executor import ClusterExecutor, _unlike
from edgepipe.cluster.lab import Lab
from edgepipe.cluster.member import Member
from edgepipe.cluster.network import Endpoint
from edgepipe.devices.local import local_facts
from edgepipe.devices.transport import Address
from edgepipe.engine.cache import Cache
from edgepipe.engine.job import Job
from edgepipe.engine.keys import system
from edgepipe.engine.locks import hold_machine
from edgepipe.engine.session import open_session
from edgepipe.engine.task import Kind, Seat, Task
from edgepipe.engine.tree import Blob
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError, TaskError

TOKEN = "a-token-for-the-step"


@pytest.fixture
def servers(project):
    with Servers(project.root, project.env) as running:
        yield running


@pytest.fixture
def lab_servers(project, lab):
    with Servers(project.root, project.env, lab.prefix) as running:
        yield running


def step(run, **more):
    return {"outputs": {"out": "out"}, "run": run, **more}


def held(project, name, **more):
    """A step that notes its process each time that it starts, and ends once the file `go` exists."""
    return step(
        f"echo $$ >> {project.root}/{name}; until [ -e {project.root}/go ]; do sleep .05; done; : > out", **more
    )


def starts(project, name):
    return [*map(int, (project.root / name).read_text().split())] if (project.root / name).exists() else []


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def worker_of(pid, workers):
    return next(each for each in workers if each.process in psutil.Process(pid).parents())


def listening(*started):
    connections = [each for server in started for each in server.process.net_connections()]
    return [each.laddr for each in connections if each.status == psutil.CONN_LISTEN]


def figures(answer):
    return {name: (each["status"], each["accuracy"], each["model"]["sha256"]) for name, each in answer.variants.items()}


@given(st.lists(st.integers(0, 50_000_000), max_size=6))
def test_messages_are_bounded_and_hold_every_byte_once(sizes):
    blobs = [Blob(str(number), size) for number, size in enumerate(sizes)]
    messages, ends = list(transfer.messages(blobs)), {}
    assert all(len(each) > 0 and sum(piece.size for piece in each) <= 16 << 20 for each in messages)
    for piece in (piece for each in messages for piece in each):
        assert piece.start == ends.get(piece.blob, 0)
        ends[piece.blob] = piece.start + piece.size
    assert ends == {blob: blob.size for blob in blobs}


def test_steps_run_on_the_workers_and_no_log_shows_a_secret(project, servers):
    scheduler = servers.scheduler()
    workers = servers.workers("a", "b")
    project.write("large", os.urandom(17_000_000))
    project.env["TOKEN"] = TOKEN
    # Each waits for the other, so they need both workers.
    meet = "touch {0}/{1}; until [ -e {0}/{2} ]; do sleep .05; done; cp {{{{ inputs.x }}}} out"
    steps = {
        "left": step(meet.format(project.root, "left", "right"), inputs={"x": "large"}),
        "right": step(meet.format(project.root, "right", "left"), inputs={"x": "large"}),
        "broken": step("echo token $TOKEN; exit 7", env={"TOKEN": "${TOKEN}"}),
    }
    project.manifest(steps=steps)
    built = project.build("--cluster", servers.address, status=1)
    assert built.steps == {"left": "ran", "right": "ran", "broken": "failed"}
    assert (project / "results/net/steps/left/out").read_bytes() == (project / "large").read_bytes()
    assert built["failures"][0]["message"].startswith(("on a: ", "on b: "))
    assert "exited with status 7" in built["failures"][0]["message"]
    assert "token ${TOKEN}" in built["failures"][0]["message"]
    assert sorted(("step left" in each.log, "step right" in each.log) for each in workers) == [(0, 1), (1, 0)]
    assert TOKEN not in "".join(each.log for each in (scheduler, *workers)) + built.stderr + built.stdout
    assert project.build(status=1).steps["left"] == "cached"
    assert {each.ip for each in listening(scheduler, *workers)} == {"127.0.0.1"}

    project.write("net.onnx", zoo.dense())
    for sections, message in [
        ({"devices": {"phone": "adb://0123"}}, "phone (adb://0123): no worker has this device"),
        ({"devices": {"phones": {"match": {"soc": "SM8650"}}}}, "no device has soc SM8650"),
        ({"runtimes": ["mnn", "snpe"]}, "no worker has the snpe SDK"),
    ]:
        project.manifest(**{"model": "net.onnx", "runtimes": ["mnn"], "steps": {"new": step(": > out")}} | sections)
        assert message in project.run("--cluster", servers.address, status=2)["error"]
    assert not [each for each in workers if "step new" in each.log]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        *((each, "is not on loopback") for each in ("tcp://0.0.0.0:8786", "[::]", "lab.invalid", "127.0.0.1.invalid")),
        *((each, "is not an address") for each in ("", "http://localhost", "tcp://:8786", "localhost:port")),
        ("tls://lab.invalid", "needs the lab's key"),
    ],
)
def test_unsafe_and_wrong_addresses_are_refused(address, message, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEPIPE_CERTIFICATE", str(tmp_path / "absent.pem"))
    with pytest.raises(InputError, match=message):
        Endpoint.parse(address).security()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: net.onnx", "host.yaml:1:1: .*model"),
        ("devices: {pi: {url: ssh://pi, password: '${NOT_SET}'}}", "NOT_SET is not set"),
        ("sdks: {snpe: .}", "not the folder of an unpacked SNPE SDK"),
    ],
)
def test_a_worker_refuses_a_wrong_file(project, text, message):
    with pytest.raises(InputError, match=message):
        Equipment("host", project.write("host.yaml", text), cores=1, adb=False)


def member(name, devices=(), **changes):
    """One that only has an offer. Its host's id is its name, and `devices` has an id for each URL."""
    made, facts = Member.__new__(Member), {url: dataclasses.replace(local_facts(), id=devices[url]) for url in devices}
    offer = Equipment(name, None, cores=1, adb=False).offer()
    made.offer = dataclasses.replace(offer, host_id=name, devices=facts, **changes)
    return made


def holder(members, url, device_id, kind=Kind.TIMING):
    lab, vault = Lab.__new__(Lab), Vault()
    lab.members, lab.client = members, SimpleNamespace(subscribe_topic=lambda *given: None)
    job = Job(Task("t", "f", kind), {}, {}, {}, "", Seat(device_id, False, vault.conceal(Address("d", url).text)))
    found, own_url = ClusterExecutor(SimpleNamespace(vault=vault), lab, None, None)._holder(job, device_id)
    return found.offer.name, own_url


def test_a_device_is_reached_by_its_own_url_though_a_clone_has_its_id():
    members = [member("a", {"ssh://one": "clone"}), member("b", {"ssh://two": "clone", "ssh://three": "clone"})]
    assert holder(members, "ssh://three", "clone") == ("b", "ssh://three")


def test_a_host_of_the_lab_is_timed_only_by_its_own_worker():
    rack = member("rack", {"ssh://big": "big", "ssh://desk": local_facts().id})
    for url, device_id in (("ssh://big", "big"), ("ssh://desk", local_facts().id)):
        with pytest.raises(TaskError, match="is also a host of the lab"):
            holder([rack, member("big")], url, device_id)
    assert holder([rack, member("big")], "ssh://big", "big", Kind.BUILD)[0] == "rack"
    assert holder([rack, member("big", {"ssh://big": "big"})], "ssh://big", "big")[0] == "big"


def test_a_step_needs_the_same_c_library():
    job = Job(Task("t", "edgepipe.steps.shell:run_step"), {}, {}, {}, "")
    assert _unlike(member("a"), job, {}, None) is None
    assert "has glibc 9" in _unlike(member("a", system=(system()[0], "glibc 9")), job, {}, None)


@pytest.mark.long
def test_a_broken_worker_a_silent_device_and_a_frozen_scheduler(project, servers, monkeypatch):
    scheduler = servers.scheduler()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"ssh://nobody@127.0.0.1:{closed.getsockname()[1]}"
        project.manifest("a.yaml", devices={"off": {"url": url, "ssh_config": str(project.write("config", ""))}})
        (worker := servers.worker("a", project / "a.yaml")).wait()
        project.write("net.onnx", zoo.dense())
        project.manifest(model="net.onnx", runtimes=["mnn"], devices={"phones": {"match": {"soc": "SM8650"}}})
        assert "no device has soc SM8650" in project.run("--cluster", servers.address, status=2)["error"]

    worker.process.rlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    project.write("large", bytes(2 << 20))
    project.manifest(steps={"one": step("wc -c < {{ inputs.x }} > out", inputs={"x": "large"})})
    built = project.build("--cluster", servers.address)
    assert built.steps == {"one": "ran"}
    assert "without the worker a, since it cannot use its cache: File too large" in built.stderr

    monkeypatch.setattr("edgepipe.cluster.lab._SCHEDULER_SECONDS", 3)
    monkeypatch.setenv("EDGEPIPE_LOCK_DIR", project.env["EDGEPIPE_LOCK_DIR"])
    with open_session(Cache(project.root / "own"), Vault(), "test", servers.address) as session:
        lab = session.host.vault.lab
        with hold_machine(alone=True, waiting=lambda: None), pytest.raises(TaskError, match="does not answer"):
            lab.members[0].ask("lacking", [], seconds=1)
        assert lab.members[0].ask("lacking", []) == []
        scheduler.process.suspend()
        assert lab.lost.wait(30)


@pytest.mark.long
@pytest.mark.network
def test_the_smoke_pipeline_is_as_accurate_on_two_workers_of_which_one_is_killed(project, servers):
    def all_figures(answer):
        return [(each["status"], each["accuracy"]) for run in answer["runs"] for each in run["variants"]]

    project.manifest("smoke.yaml", extends=str(Path(__file__).parents[1] / "pipelines/smoke.yaml"))
    command = ("run", "smoke.yaml", "--json", *QUICK)
    alone = all_figures(project.cli(*command))
    assert [status for status, _ in alone] == ["ok"] * 12
    shutil.rmtree(project.store)
    servers.scheduler()
    victim, survivor = servers.workers("a", "b")
    process = project.start(*command, "--cluster", servers.address)
    victim.wait(r"s  \S")
    victim.stop()
    together = finish(process)
    assert "the worker a has left" in together.stderr
    assert "compare" in survivor.log
    assert all_figures(together) == alone


@pytest.mark.long
def test_an_input_that_is_removed_during_the_run_is_named(project, servers):
    servers.scheduler()
    servers.workers("a")
    remover = step(f"rm '{project.write('data', 'some')}'; : > out")
    project.manifest(steps={"one": remover, "two": step(": > out", inputs={"x": "data", "y": "step://one/out"})})
    (failure,) = project.build("--cluster", servers.address, status=1)["failures"]
    assert failure["message"] == "data changed during the run; run again"


@pytest.mark.long
def test_mutual_tls(project, servers):
    for env in (project.env, servers.env):
        env["EDGEPIPE_CERTIFICATE"] = str(key := project.root / "keys/lab.pem")
    project.cli("cluster", "certificate")
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert "remove it first" in project.cli("cluster", "certificate", status=2).stderr
    scheduler = servers.scheduler("tls://127.0.0.1:0")
    (worker,) = servers.workers("a")
    assert {each.ip for each in listening(scheduler, worker)} == {"127.0.0.1"}
    project.manifest(steps={"one": step(": > out")})
    assert project.build("--cluster", servers.address).steps == {"one": "ran"}
    assert "step one" in worker.log
    assert [each["name"] for each in project.cli("cluster", "status", servers.address, "--json")["workers"]] == ["a"]

    # A client that trusts the lab and has no key of its own gets no answer from any port.
    context = ssl.create_default_context(cafile=key)
    context.check_hostname, context.verify_flags = False, context.verify_flags & ~ssl.VERIFY_X509_STRICT
    reasons = []
    for place in listening(scheduler, worker):
        with pytest.raises(OSError) as refusal, socket.create_connection(place, 2) as plain:  # noqa: PT011
            context.wrap_socket(plain).recv(1)
        reasons.append(getattr(refusal.value, "reason", None))
        if reasons[-1] != "TLSV13_ALERT_CERTIFICATE_REQUIRED":
            with contextlib.closing(http.client.HTTPConnection(*place, timeout=5)) as web:
                web.request("GET", "/health")
                assert web.getresponse().status == 404
    assert reasons.count("TLSV13_ALERT_CERTIFICATE_REQUIRED") == 2

    project.env["EDGEPIPE_CERTIFICATE"] = str(project.root / "keys/other.pem")
    project.cli("cluster", "certificate")
    assert "the same other.pem" in project.build("--cluster", servers.address, status=1).stderr
    assert "the same other.pem" in project.cli("worker", "--no-adb", servers.address, status=1).stderr


@pytest.mark.long
def test_a_worker_with_other_code_or_packages_gets_no_such_task(project, servers):
    other = project.root / "other"
    shutil.copytree(Path(edgepipe.__file__).parent, other / "edgepipe")
    start = other / "edgepipe/__init__.py"
    start.write_text(start.read_text().replace(edgepipe.__version__, "9.9.9"))
    (project.root / "more/extra-1.0.dist-info").mkdir(parents=True)
    servers.scheduler()
    (old,) = servers.workers("old", env={"PYTHONPATH": str(other)})
    project.manifest(steps={"shell": step(": > out"), "script": step("{{ python }} -V > out")})
    refusal = project.build("--cluster", servers.address, status=1).stderr
    assert "refused the worker" in refusal
    assert "edgepipe 9.9.9" in refusal
    (unlike,) = servers.workers("unlike", env={"PYTHONPATH": str(project.root / "more")})
    built = project.build("--cluster", servers.address)
    assert '"step script" and tasks like it run on this machine, since unlike has installed Python' in built.stderr
    assert ("step shell" in unlike.log, "step script" in unlike.log, "step" in old.log) == (True, False, False)


@pytest.mark.long
def test_accuracy_is_the_same_on_two_workers_of_which_one_is_killed(project, servers):
    if not shutil.which("rclone"):
        needs("the S3 server of the tests is rclone")
    export = held(project, "export", inputs={"x": "net.onnx"})
    export |= {"outputs": {"out": "m.onnx"}, "run": export["run"] + "; cp {{ inputs.x }} m.onnx"}
    zoo.classifier_project(project, steps={"e": export}, model={"source": "step://e/out", "task": "classification"})
    (project.root / "go").touch()
    alone = project.run()
    for path in (project.root / "go", project.root / "export"):
        path.unlink()
    shutil.rmtree(project.store)

    _, variables = servers.s3()
    servers.env |= variables
    project.env = servers.env.copy()
    scheduler = servers.scheduler()
    workers = servers.workers("a", "b")
    process = project.start("run", "net.yaml", "--json", *QUICK, "--cluster", servers.address)
    (first,) = wait_until(lambda: starts(project, "export"), 60)
    (victim := worker_of(first, workers)).stop()
    wait_until(lambda: len(starts(project, "export")) == 2 and not is_running(first))
    (project.root / "go").touch()
    together = finish(process)
    assert figures(together) == figures(alone)
    assert together.statuses == ["ok"] * 4
    workers.remove(victim)
    assert all(title in workers[0].log for title in ("step e", "calibrate", "compare"))
    assert S3_SECRET not in scheduler.log
    shutil.rmtree(project.store)
    assert {"step e", "calibrate", "convert mnn"}.isdisjoint(project.run().ran)  # the cluster put them on S3


@pytest.mark.long
def test_after_a_scheduler_crash_no_finished_build_is_repeated(project, servers):
    scheduler = servers.scheduler()
    (worker,) = servers.workers("a")
    first = step(f"echo $$ >> {project.root}/first; echo 1 > out")
    project.manifest(steps={"first": first, "second": held(project, "second", inputs={"x": "step://first/out"})})
    command = ("build", "net.yaml", "--json", "--cluster", servers.address)

    interrupted = project.start(*command)
    (pid,) = wait_until(lambda: starts(project, "second"))
    interrupted.send_signal(signal.SIGINT)
    finish(interrupted, 130)
    wait_until(lambda: not is_running(pid), 5)

    crashed = project.start(*command)
    wait_until(lambda: len(starts(project, "second")) == 2)
    scheduler.stop()
    assert "lost the scheduler" in finish(crashed, 1)["failures"][0]["message"]
    worker.wait("waiting for it to return")
    servers.scheduler(servers.address)
    (project.root / "go").touch()
    worker.wait(r"(?s)Joined.*Joined")
    assert project.cli(*command).steps == {"first": "cached", "second": "ran"}
    assert (len(starts(project, "first")), worker.log.count("s  step second")) == (1, 1)
    assert worker.stop(signal.SIGTERM) == 0


@pytest.mark.long
def test_workers_offer_their_devices_and_keep_their_credentials(project, lab, lab_servers):
    servers, phones = lab_servers, [lab.attach_phone(port, "SM8650") for port in (15601, 15602)]
    scheduler = servers.scheduler()
    config = Path(lab.ssh_config).read_text().replace("/id\n", "/absent\n")
    board = {"url": "ssh://host", "password": "${PASSWORD}", "ssh_config": str(project.write("config", config))}
    project.manifest("a.yaml", devices={"phone": phones[0], "board": board})
    project.manifest("b.yaml", devices={"phone": phones[1]})
    a = servers.worker("a", project / "a.yaml", env={"PASSWORD": "lab password"})
    b = servers.worker("b", project / "b.yaml")
    a.wait(), b.wait()
    cluster = ("--cluster", servers.address)
    project.env["EDGEPIPE_CACHE"] = str(project.root / "cache")
    project.env["PATH"] = str(project / "bin")  # no compiler and no ssh here
    (project / "bin").mkdir()
    for tool in ("env", "nsenter", "readlink", "dirname", "cat", "uname"):
        (project / "bin" / tool).symlink_to(shutil.which(tool))

    pool_project(project, lab, variants=2)
    named = ("--set", 'devices.board={url: ssh://host, password: "${PASSWORD}", runner: native}')
    first = project.run(*cluster, *named)
    assert first.statuses == ["ok"] * 4
    assert len(set(seats(first).values())) == 3
    assert ("time board" in a.log, "time phones" in a.log, "time phones" in b.log) == (True, True, True)
    assert "lab password" not in scheduler.log + first.stdout

    process = project.start("run", "net.yaml", "--json", *cluster, "--set", "benchmark={processes: 2, min_seconds: 1}")
    wait_until(lambda: lab.processes("runner") == 2)
    a.stop()
    moved = finish(process)
    assert (moved.statuses, len(set(seats(moved).values()))) == (["ok", "ok"], 1)
    assert "started again on another" in str(moved["notes"])


@pytest.mark.long
def test_only_the_worker_needs_the_sdk(project, lab, lab_servers):
    programs = compile_programs(lab.packages / "sdk", project.root)
    sdk = install(project.root / "only on the worker", NEW, programs)
    snapdragon(lab, SM8550)
    scheduler = lab_servers.scheduler()
    plain = lab_servers.worker("plain")
    equipped = lab_servers.worker("equipped", env={"SNPE_ROOT": str(sdk), "SNPE_PYTHON": sys.executable}, adb=True)
    plain.wait(), equipped.wait()
    runtimes = {"snpe": {"backend": "dsp", "precision": "int8"}}
    zoo.classifier_project(project, runtimes=runtimes, devices={"phone": "adb://"}, sdks={"snpe": "${NOT_SET_HERE}"})
    answer = project.run("--cluster", lab_servers.address)
    assert (answer.statuses, answer["variants"][0]["runtime_version"]) == (["ok"], NEW)
    assert ["quantize snpe" in each.log for each in (equipped, plain)] == [True, False]
    assert sdk.name not in answer.stdout + answer.stderr + scheduler.log
    planned = project.plan("--cluster", lab_servers.address).values()
    assert {each["state"] for each in planned if each["kind"] == "build"} == {"cached"}
