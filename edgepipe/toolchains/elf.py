"""What a program or a library needs from a device."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgepipe.devices.platforms import ELF_MACHINES, Platform, version
from edgepipe.engine.task import Json


@dataclass(frozen=True)
class Binary:
    path: Path
    name: str  # as the loader asks for it
    arch: str
    needed: list[str]
    glibc: str | None  # the newest version of it that it uses
    alignment: int
    is_for_android: bool

    @property
    def demands(self) -> dict[str, Json]:
        return {"name": self.name, "glibc": self.glibc, "alignment": self.alignment}


def read_binary(path: Path, name: str) -> Binary | None:
    """None for any file that the loader could not link."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.enums import ENUM_E_MACHINE

    with open(path, "rb") as file:
        try:
            elf: Any = ELFFile(file)
            tags = [tag for segment in elf.iter_segments("PT_DYNAMIC") for tag in segment.iter_tags()]
            needs = [need for section in elf.iter_sections("SHT_GNU_verneed") for need in section.iter_versions()]
            versions = [each.name for _, entries in needs for each in entries]
            alignment = min((segment["p_align"] for segment in elf.iter_segments("PT_LOAD")), default=0)
            is_for_android = "LIBC" in versions or elf.get_section_by_name(".note.android.ident") is not None
        except ELFError:
            return None
    glibc = [match[1] for each in versions if (match := re.match(r"GLIBC_(\d+\.\d+)", each))]
    binary = Binary(
        path=path,
        name=next((tag.soname for tag in tags if tag.entry.d_tag == "DT_SONAME"), name),
        arch=ELF_MACHINES.get(ENUM_E_MACHINE.get(elf["e_machine"], 0), str(elf["e_machine"])),
        needed=[tag.needed for tag in tags if tag.entry.d_tag == "DT_NEEDED"],
        glibc=max(glibc, key=version, default=None),
        alignment=alignment,
        is_for_android=is_for_android,
    )
    return binary if tags else None


def unmet(demands: Iterable[Json], platform: Platform) -> Iterator[str]:
    for each in demands:
        if each["glibc"] and platform.glibc and version(each["glibc"]) > version(platform.glibc):
            remedy = "a toolchain or `sysroot`" if each["name"] == "runner" else "an SDK"
            yield (
                f"{each['name']} needs glibc {each['glibc']}, and the device has {platform.glibc}; "
                f"use {remedy} made for a system as old as the device's"
            )
        if platform.page_size and each["alignment"] < platform.page_size:
            yield (
                f"{each['name']} is aligned for {each['alignment'] // 1024} KB pages, and the device's are "
                f"{platform.page_size // 1024} KB; link it with -Wl,-z,max-page-size={platform.page_size}"
            )
