"""This machine."""

import dataclasses
import functools
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from edgepipe.devices.device import RESULTS, Shipment, T
from edgepipe.devices.facts import Facts, read_facts
from edgepipe.devices.readings import Readings
from edgepipe.engine.capacity import usable_cores
from edgepipe.engine.context import Context
from edgepipe.engine.tree import Tree


def ask_host(script: str) -> str:
    return subprocess.run(["/bin/sh", "-c", script], capture_output=True, check=False).stdout.decode(errors="replace")


class LocalDevice:
    uploaded_bytes = 0

    def __init__(self, context: Context) -> None:
        self._context = context
        self._work = context.folder

    def attempt(self, work: Callable[[], T]) -> T:
        return work()

    def push(self, shipments: Mapping[str, Shipment]) -> dict[str, str]:
        return {name: str(self._readable(*shipment)) for name, shipment in shipments.items()}

    def state_folder(self, tree: Tree) -> str:
        return str(self._context.folder)

    def ask(self, script: str) -> str:
        return ask_host(script)

    def run(
        self, what: str, argv: Sequence[str], env: Mapping[str, str], files: Mapping[str, str], seconds: float
    ) -> None:
        self._work = self._new_folder()
        for name, text in files.items():
            (self._work / name).write_text(text, encoding="utf-8")
        self._context.run(what, argv, self._work, os.environ | dict(env), seconds=seconds)

    def pull(self) -> Path:
        return self._work / RESULTS

    def _readable(self, tree: Tree, member: str) -> Path:
        if list(tree.files) == [member] and not tree.files[member].executable:
            return self._context.locate(tree.files[member])
        return tree.copy_to(self._new_folder(), self._context.locate).parent / member

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._context.folder))


@functools.cache
def local_facts() -> Facts:
    facts = read_facts(Readings(ask_host, "hardware"))
    if sys.platform == "darwin":
        cpu = ask_host("/usr/sbin/sysctl -n machdep.cpu.brand_string").strip()
        facts = dataclasses.replace(facts, cpu=cpu, features=["asimdhp"] * (facts.arch == "aarch64"))
    libc, libc_version = platform.libc_ver()
    return dataclasses.replace(
        facts,
        cores=usable_cores(),
        glibc=libc_version if libc == "glibc" else None,
        python=".".join(platform.python_version_tuple()[:2]),
        page_size=os.sysconf("SC_PAGESIZE"),
        free_mb=shutil.disk_usage(tempfile.gettempdir()).free // 10**6,
    )
