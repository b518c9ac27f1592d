"""This machine."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from edgepipe.devices.device import Facts
from edgepipe.engine.capacity import usable_cores
from edgepipe.engine.children import python_module
from edgepipe.engine.context import Context
from edgepipe.engine.tree import digest_of

_KERNEL_FEATURES = re.compile(r"sse4_1|avx.*|amx.*|fma|f16c|asimd.*|fphp|i8mm|bf16|sve.*|sme.*")
_SAME_CLUSTER = 0.9  # the favoured cores of one cluster boost a little higher than the others


class LocalDevice:
    uploaded_bytes = 0

    def __init__(self, context: Context) -> None:
        self._context = context
        self.python: Sequence[str] = python_module("")[:-1]

    def push(self, file: Path) -> str:
        return str(file)

    def run(self, what: str, argv: Sequence[str]) -> None:
        self._context.run(what, argv)

    def pull(self, path: str) -> Path:
        return self._context.folder / path


def local_facts() -> Facts:
    cpu, features = _linux_cpu() if sys.platform == "linux" else _mac_cpu()
    machine_id = Path("/etc/machine-id")
    identity = (machine_id.exists() and machine_id.read_text().strip()) or platform.node()
    return Facts(
        id=digest_of(["edgepipe", identity, cpu])[:16],
        os=platform.system().lower(),
        arch=platform.machine(),
        cpu=cpu,
        features=features,
        cores=usable_cores(),
        clusters=clusters(_top_speeds()) if sys.platform == "linux" else [],
    )


def _linux_cpu() -> tuple[str, list[str]]:
    info = Path("/proc/cpuinfo").read_text()

    def field(names: str) -> list[str]:
        return sorted(set(re.findall(rf"^(?:{names})\s*:\s*(.+)$", info, re.MULTILINE)))

    flags = {flag for line in field("flags|Features") for flag in line.split()}
    cpu = field("model name") or field("Model|Hardware|CPU part") or [platform.machine()]
    return ", ".join(cpu), sorted(filter(_KERNEL_FEATURES.fullmatch, flags))


def _mac_cpu() -> tuple[str, list[str]]:
    cpu = subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    return cpu, ["asimdhp"] if platform.machine() == "arm64" else []  # every Apple chip computes in fp16


def _top_speeds() -> dict[int, int]:
    files = {cpu: Path(f"/sys/devices/system/cpu/cpu{cpu}/cpufreq/cpuinfo_max_freq") for cpu in os.sched_getaffinity(0)}
    return {cpu: int(file.read_text()) if file.exists() else 0 for cpu, file in files.items()}


def clusters(top_speeds: dict[int, int]) -> list[list[int]]:
    groups: list[list[int]] = []
    for cpu in sorted(top_speeds, key=lambda cpu: (-top_speeds[cpu], cpu)):
        if groups and top_speeds[cpu] >= _SAME_CLUSTER * top_speeds[groups[-1][0]]:
            groups[-1].append(cpu)
        else:
            groups.append([cpu])
    return groups
