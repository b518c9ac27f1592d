"""What every kind of device must do. test_remote.py runs these inside the lab."""

import contextlib
import os
import random
import subprocess
import time

import pytest
from project import wait_until

from edgepipe.devices.device import Shipment
from edgepipe.devices.link import Link
from edgepipe.devices.local import LocalDevice
from edgepipe.devices.remote import RemoteDevice
from edgepipe.devices.transport import Address
from edgepipe.engine.children import Children
from edgepipe.engine.context import HostContext
from edgepipe.engine.tree import Blob, Tree, digest_of_file
from edgepipe.errors import TaskError

URLS = {"local": None, "ssh": "ssh://host", "board": "ssh://board", "adb": "adb://"}
AWKWARD = 'it\'s "$HOME" `id` \\n %s * 猫'


@pytest.fixture(params=URLS)
def device(request, tmp_path):
    unused = dict.fromkeys(("params", "values", "inputs", "device", "host", "seat"))
    context = HostContext(
        **unused,
        locate=lambda blob: tmp_path / blob.digest,
        folder=tmp_path,
        cores=1,
        children=Children("contract"),
        progress=print,
        using_host=contextlib.nullcontext,
    )
    if request.param == "local":
        yield LocalDevice(context)
        return
    folder = f"/data/local/tmp/{AWKWARD}" if request.param == "adb" else f"~/{AWKWARD}"
    address = Address("it", URLS[request.param], os.environ["LAB_RUN"] + "/ssh_config", folder=folder)
    with contextlib.closing(Link(address)) as link:
        link.probe()
        yield RemoteDevice(link, context)


@pytest.fixture
def tree(tmp_path):
    def make(files):
        blobs = {}
        for name, content in files.items():
            (tmp_path / "new").write_bytes(content)
            blobs[f"top/{name}"] = blob = Blob(digest_of_file(tmp_path / "new"), len(content), name.endswith(".sh"))
            (tmp_path / "new").rename(tmp_path / blob.digest)
        return Tree("top", blobs)

    return make


def sh(device, script, *args, env=None, files=None, seconds=30):
    device.run("the script", ["sh", "-c", script, "sh", *args], env or {}, files or {}, seconds)


def pulled(device):
    return {path.name: path.read_bytes() for path in device.pull().iterdir()}


def test_files_go_there_and_back_unchanged(device, tree):
    noise = random.Random(0).randbytes(3_000_000)
    files = {f"deep/{AWKWARD}": noise, "empty": b"", "a,b": b"\r\n\0", "copy.sh": b'#!/bin/sh\ncp "$1" results/$2'}
    top = device.push({"all": Shipment(tree(files), "top")})["all"]
    script = 'mkdir results; "$1/copy.sh" "$1"/deep/* noise; cp "$1/empty" results; cp "$1/a,b" results/total'
    sh(device, script, top)
    assert pulled(device) == {"noise": noise, "empty": b"", "total": b"\r\n\0"}


def test_arguments_variables_and_files_stay_text_and_last_one_command(device):
    text = f"{AWKWARD}\n}}\n)\n" * 500
    sh(
        device,
        'mkdir results; printf %s "$1$WORDS" | cat - job > results/out',
        text,
        env={"WORDS": text},
        files={"job": text},
    )
    assert pulled(device) == {"out": 3 * text.encode()}
    sh(device, 'mkdir results; echo "${WORDS:-unset}" * > results/out')
    assert pulled(device) == {"out": b"unset results\n"}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo why >&2; exit 3", "(?s)status 3.*why"),
        ("kill -s SEGV $$", "signal 11"),
        ("no-such-program", "status 127"),
    ],
)
def test_failures_have_their_status_and_output(device, script, message):
    with pytest.raises(TaskError, match=message):
        sh(device, script)


def test_much_output_on_both_streams_blocks_nothing_and_stdin_is_empty(device):
    sh(device, "yes | head -c 5000000 >&2; yes | head -c 5000000; mkdir results; cat > results/stdin")
    assert pulled(device) == {"stdin": b""}


def test_a_chatty_command_is_killed_at_its_deadline_with_its_children(device):
    def sleepers():
        return subprocess.run(["pgrep", "-f", "sleep 432$"], capture_output=True, check=False).stdout

    started = time.monotonic()
    with pytest.raises(TaskError, match="stopped after 1 s"):
        sh(device, "sleep 432 & while echo busy; do sleep 0.1; done", seconds=1)
    assert time.monotonic() - started < 10
    wait_until(lambda: not sleepers())
    assert device.ask("echo alive") == "alive\n"
