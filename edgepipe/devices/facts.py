"""What a probe finds."""

import fnmatch
import re
from dataclasses import dataclass, field

from edgepipe.devices.platforms import ARCHES, ELF_MACHINES, Platform, version
from edgepipe.devices.readings import Readings
from edgepipe.devices.socs import name_soc, same_soc
from edgepipe.engine.tree import digest_of

_KERNEL_FEATURES = re.compile(r"sse4_1|avx.*|amx.*|fma|f16c|neon|asimd.*|fphp|i8mm|bf16|sve.*|sme.*")
_SAME_CLUSTER = 0.9  # the favoured cores of one cluster boost a little higher than the others
_CPUS = "/sys/devices/system/cpu"


@dataclass(frozen=True)
class Facts:
    id: str  # names the physical device, and reveals nothing of it
    os: str
    arch: str
    cpu: str
    features: list[str]  # those that choose a runtime's kernels, and so its answers
    cores: int
    clusters: list[list[int]]  # CPU numbers by top speed, fastest first; empty where threads cannot be pinned
    emulated: bool = False
    other_arches: list[str] = field(default_factory=list)  # that it runs too
    model: str | None = None
    soc: str | None = None
    system: str = ""  # the kernel or the Android build, which brings the drivers
    glibc: str | None = None
    python: str | None = None
    page_size: int | None = None
    api: int | None = None
    free_mb: int | None = None

    def platform(self) -> Platform:
        return Platform(self.os, self.arch, self.glibc, self.python, self.page_size, self.api, self.soc)

    def summary(self) -> str:
        return f"{self.model or self.cpu}, {self.platform()}, {self.cores} cores" + ", emulated" * self.emulated

    def matches(self, wanted: dict[str, str]) -> bool:
        """`wanted` is a pool's `match`."""
        return ("soc" not in wanted or same_soc(wanted["soc"], self.soc or "")) and (
            fnmatch.fnmatchcase((self.model or "").lower(), wanted.get("model", "*").lower())
        )

    def differences(self, target: Platform) -> list[str]:
        """Why what was built for `target` may not suit this device."""
        found = []
        if target.os != self.os or target.arch not in (self.arch, *self.other_arches):
            found.append(f"it is {self.platform()}, not {target}")
        if target.python and target.python != self.python:
            found.append(f"its Python is {self.python or 'missing'}, not {target.python}")
        if target.glibc and self.glibc and version(self.glibc) < version(target.glibc):
            found.append(f"its glibc is {self.glibc}, older than {target.glibc}")
        if target.soc and self.soc and not same_soc(target.soc, self.soc):
            found.append(f"its SoC is {self.soc}, not {target.soc}")
        return found


def read_facts(readings: Readings) -> Facts:
    def cpuinfo(names: str) -> list[str]:
        return sorted(set(readings.find("cpuinfo", rf"^(?:{names})\s*:[ \t]*(.+)$")))

    def android(name: str) -> str | None:
        return readings.first("property", rf"^\[{name}\]: \[(.+)\]$")

    def number(text: str | None, times: float = 1) -> int | None:
        return int(int(text) * times) if text else None

    system, host_name, release, machine = [*readings.text("uname").split(), "", "", "", ""][:4]
    # A 64-bit kernel may run a 32-bit system, so its own word comes last.
    abis = (android("ro.product.cpu.abilist") or android("ro.product.cpu.abi") or "").split(",")
    arches = [ARCHES[abi] for abi in abis if abi in ARCHES]
    arch = [*arches, ELF_MACHINES.get(number(readings.text("elf_machine")) or 0) or ARCHES.get(machine, machine)][0]
    cpu = ", ".join(cpuinfo("Hardware") or cpuinfo("model name") or cpuinfo("CPU part") or [machine])
    flags = {flag for line in cpuinfo("flags|Features") for flag in line.split()}
    serials = [android("ro.serialno"), readings.text("/proc/device-tree/serial-number"), *cpuinfo("Serial")]
    # Boards flashed from one image share a machine id, and cheap phones share a serial.
    identity = [*serials, readings.text("/sys/block/mmcblk0/device/cid"), readings.text("/etc/machine-id")]
    cpus = _usable_cpus(readings)
    speeds = readings.numbers(f"{_CPUS}/cpu*/cpu_capacity")
    if len(set(speeds.values())) < 2:
        speeds = readings.numbers(f"{_CPUS}/cpu*/cpufreq/cpuinfo_max_freq")
    on_x86 = bool(cpuinfo("flags")) or readings.text("/proc/sys/kernel/arch").startswith("x86")
    return Facts(
        id=digest_of(["edgepipe", identity if any(identity) else host_name, cpu, android("ro.product.model")])[:16],
        os="android" if android("ro.build.version.sdk") else system.lower(),
        arch=arch,
        cpu=cpu,
        features=sorted(filter(_KERNEL_FEATURES.fullmatch, flags)),
        cores=len(cpus) or 1,
        clusters=clusters({cpu: speeds.get(cpu, 0) for cpu in cpus}),
        emulated=(on_x86 and not arch.startswith("x86"))
        or cpuinfo("CPU implementer") == ["0x00"]  # qemu's own
        or "1" in (android("ro.kernel.qemu"), android("ro.boot.qemu")),
        other_arches=arches[1:],
        model=android("ro.product.model") or readings.text("/proc/device-tree/model") or None,
        soc=name_soc(
            part=android("ro.soc.model") or android("ro.vendor.qti.soc_model"),
            soc_id=readings.text("/sys/devices/soc0/soc_id") or android("ro.vendor.qti.soc_id"),
            family=readings.text("/sys/devices/soc0/machine")
            or android("ro.vendor.qti.soc_name")
            or android("ro.board.platform"),
        ),
        system=android("ro.build.fingerprint") or release,
        glibc=readings.first("libc", r"release version (\d+\.\d+)"),
        python=readings.first("python", r"^\d+\.\d+$"),
        page_size=number(readings.text("page_kb"), 1024),
        api=number(android("ro.build.version.sdk")),
        free_mb=number(free_kb(readings.text("df")), 1024 / 1e6),
    )


def free_kb(df_output: str) -> str | None:
    found = re.search(r"(\d+)\s+\d+%", df_output)
    return found[1] if found else None


def _usable_cpus(readings: Readings) -> list[int]:
    lists = [readings.first("/proc/self/status", r"^Cpus_allowed_list:\s*(.+)"), readings.text(f"{_CPUS}/online")]
    sets = [
        {cpu for low, high in re.findall(r"(\d+)-?(\d*)", each) for cpu in range(int(low), int(high or low) + 1)}
        for each in lists
        if each
    ]
    return sorted(set.intersection(*sets)) if sets else []


def clusters(top_speeds: dict[int, int]) -> list[list[int]]:
    groups: list[list[int]] = []
    for cpu in sorted(top_speeds, key=lambda cpu: (-top_speeds[cpu], cpu)):
        if groups and top_speeds[cpu] >= _SAME_CLUSTER * top_speeds[groups[-1][0]]:
            groups[-1].append(cpu)
        else:
            groups.append([cpu])
    return groups
