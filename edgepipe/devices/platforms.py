"""What a program must be built for."""

from dataclasses import dataclass

ARCHES = {
    **dict.fromkeys(("aarch64", "arm64", "arm64-v8a"), "aarch64"),
    **dict.fromkeys(("arm", "armhf", "armv7", "armeabi-v7a"), "arm"),
    **dict.fromkeys(("x86_64", "x64", "amd64"), "x86_64"),
}
ELF_MACHINES = {183: "aarch64", 40: "arm", 62: "x86_64", 3: "x86", 243: "riscv"}
ANDROID_ABIS = {"aarch64": "arm64-v8a", "arm": "armeabi-v7a", "x86_64": "x86_64"}


@dataclass(frozen=True)
class Platform:
    """None is unknown, or absent."""

    os: str
    arch: str
    glibc: str | None = None
    python: str | None = None
    page_size: int | None = None
    api: int | None = None
    soc: str | None = None

    @property
    def key(self) -> str:
        return f"{self.os}-{self.arch}"

    @property
    def abi(self) -> str:
        return (ANDROID_ABIS if self.os == "android" else {"arm": "armhf"}).get(self.arch, self.arch)

    def __str__(self) -> str:
        return f"{self.os} {self.abi}"


def platform_key(written: str) -> str:
    """One spelling for a key under `sdks`. Raises ValueError."""
    system, _, arch = written.partition("-")
    if written not in ("any", "linux", "android") and (system not in ("linux", "android") or arch not in ARCHES):
        raise ValueError(f'"{written}" is not a platform, such as android-arm64, android-armv7 or linux-aarch64')
    return f"{system}-{ARCHES[arch]}" if arch else system


def version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))
