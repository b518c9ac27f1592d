"""Runs inside the lab. Each side starts connected, and with an empty folder on the device."""

import contextlib
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import adbutils
import numpy as np
import paramiko

from benchmarks.harness import compare
from edgepipe.devices.depot import Depot
from edgepipe.devices.link import Link
from edgepipe.devices.transport import Address
from edgepipe.engine.tree import Blob, Tree, digest_of_file

Push = Callable[[], object]


def _inputs(folder: Path, count: int, size: int) -> list[Path]:
    folder.mkdir()
    generator = np.random.default_rng(0)
    for number in range(count):
        generator.standard_normal(size // 4, np.float32).tofile(folder / f"{number}.raw")
    return sorted(folder.iterdir())


def _ours(link: Link, files: list[Path]) -> Push:
    """With its look at what is there, and at the free space."""
    paths = {digest_of_file(path): path for path in files}
    tree = Tree("inputs", {f"inputs/{path.name}": Blob(digest, path.stat().st_size) for digest, path in paths.items()})
    link.probe()

    def push() -> None:
        link.present.clear()
        Depot(link).stock([tree], lambda blob: paths[blob.digest])

    return push


def _seconds(pushes: list[Push], files: list[Path], target: Path, rounds: int) -> list[float]:
    def once(push: Push) -> float:
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        started = time.perf_counter()
        push()
        seconds = time.perf_counter() - started
        arrived = sorted(target.rglob("*.raw"))
        assert [*map(digest_of_file, arrived)] == [*map(digest_of_file, files)]
        return seconds

    return [statistics.median(each) for each in zip(*([*map(once, pushes)] for _ in range(rounds)), strict=True)]


def _adb(folder: Path, rounds: int) -> None:
    files, remote, phone = _inputs(folder, 200, 1 << 20), "/data/local/tmp/uploads", adbutils.AdbClient().device()
    with contextlib.closing(Link(Address("phone", "adb://", folder=remote))) as link:
        pushes: list[Push] = [
            _ours(link, files),
            lambda: [phone.sync.push(path, f"{remote}/{path.name}") for path in files],
            lambda: subprocess.run([os.environ["ADB"], "push", folder, remote], capture_output=True, check=True),
        ]
        ours, one_by_one, command = _seconds(pushes, files, Path(f"{os.environ['LAB']}/phone{remote}"), rounds)
    compare("200 inputs of 1 MB over adb (adbutils, file by file)", ours, one_by_one, target=10)
    compare("The same (`adb push` of the folder)", ours, command, target=1)


def _ssh(folder: Path, rounds: int) -> None:
    files, lab, target = _inputs(folder, 1000, 1024), Path(os.environ["LAB_RUN"]), folder.with_name("uploads")
    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-m", "benchmarks.relay", "2222", "5"]
        relay = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(relay.kill)
        assert relay.stdout
        port = int(relay.stdout.readline())
        with open(lab / "known_hosts", "a") as known_hosts:
            known_hosts.write(f"[127.0.0.1]:{port} {(lab / 'hostkey.pub').read_text()}")
        address = Address("host", f"ssh://host:{port}", str(lab / "ssh_config"), folder=str(target))
        link = stack.enter_context(contextlib.closing(Link(address)))
        connection = socket.create_connection(("127.0.0.1", port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport = stack.enter_context(paramiko.Transport(connection))
        transport.connect(paramiko.PKey.from_path(lab / "hostkey"), "host", pkey=paramiko.PKey.from_path(lab / "id"))
        sftp = paramiko.SFTPClient.from_transport(transport)
        assert sftp
        pushes: list[Push] = [_ours(link, files), lambda: [sftp.put(path, str(target / path.name)) for path in files]]
        ours, theirs = _seconds(pushes, files, target, rounds)
    compare("1,000 files of 1 KB over ssh, 5 ms away (SFTP)", ours, theirs, target=10)


if __name__ == "__main__":
    _adb(Path(sys.argv[1], "large"), int(sys.argv[2]))
    _ssh(Path(sys.argv[1], "small"), int(sys.argv[2]))
