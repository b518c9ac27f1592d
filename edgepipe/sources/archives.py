"""Unpacks zip and tar files."""

import errno
import lzma
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError

_ZIP_SUFFIXES = (".zip", ".aar")
SUFFIXES = (*_ZIP_SUFFIXES, ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_FILES = 2_000_000
MAX_EXPANSION = 200  # times the archive's size, past the first GB
MAX_DEPTH = 64
_MAX_HEADER_BYTES = 1 << 20
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
_BAD_NAME = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EILSEQ)
_BY_HAND = "unpack it and name the folder"


def unpack(context: Context) -> Made:
    return Made({OUT: extract(context, "archive")})


def extract(context: Context, input_name: str, refuse_links: bool = True) -> Path:
    name = context.inputs[input_name].root
    target = context.folder / f"unpacked-{input_name}" / name
    for count, _ in enumerate(write_members(context.path(input_name), target, refuse_links), 1):
        context.progress(f"{count} files")
    return target


def write_members(archive: Path, target: Path, refuse_links: bool = True) -> Iterator[Path]:
    """`target` has the archive's name. Links are never made: they are refused, or left out."""
    name = target.name
    target.mkdir(parents=True)
    allowance = _Allowance(name, 1e9 + MAX_EXPANSION * archive.stat().st_size)
    is_zip = name.lower().endswith(_ZIP_SUFFIXES)
    try:
        for member, stream in _zipped(archive, allowance) if is_zip else _tarred(archive, allowance, refuse_links):
            relative = posixpath.normpath(member.replace("\\", "/"))
            if relative.startswith("/") or relative.split("/")[0] == "..":
                raise InputError(f"{name} holds {member}, which lies outside the archive; pack it again")
            if relative.count("/") > MAX_DEPTH:
                raise InputError(f"{name} holds folders more than {MAX_DEPTH} levels deep; pack it again")
            (target / relative).parent.mkdir(parents=True, exist_ok=True)
            with open(target / relative, "wb") as file:
                shutil.copyfileobj(stream, file)
            yield target / relative
    except UnicodeDecodeError:
        # Guessing would change the order of class folders, and so the labels.
        raise InputError(f"{name} holds names that are not in UTF-8, as Windows writes them; {_BY_HAND}") from None
    except (*_DAMAGE, OSError) as error:
        if (code := getattr(error, "errno", None)) in _BAD_NAME:
            raise InputError(
                f"{name} holds a name that is too long, or is a file and a folder; pack it again"
            ) from None
        if code not in (None, errno.EINVAL):  # bz2 and gzip tell of damage without one, and zip seeks out of the file
            raise
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} is cut short, encrypted or not an archive ({reason})") from None


@dataclass
class _Allowance:
    name: str
    bytes: float
    files: int = MAX_FILES

    def spend(self, size: int) -> None:
        self.bytes -= abs(size)
        self.files -= 1
        if min(self.bytes, self.files) < 0:
            raise InputError(
                f"{self.name} expands to more than {MAX_EXPANSION} times its size or {MAX_FILES:,} files; "
                f"if it is sound, {_BY_HAND}"
            )


def _zipped(archive: Path, allowance: _Allowance) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(archive, metadata_encoding="utf-8") as packed:  # macOS writes that without saying so
        for entry in packed.infolist():
            allowance.spend(entry.file_size)
        for entry in packed.infolist():
            if not entry.filename.endswith(("/", "\\")):
                with packed.open(entry) as stream:
                    yield entry.filename, stream


def _tarred(archive: Path, allowance: _Allowance, refuse_links: bool) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(archive, tarinfo=_Member) as tar:
        for member in tar:
            allowance.spend(member.size + member.offset_data - member.offset)
            if refuse_links and (member.issym() or member.islnk()):
                raise InputError(
                    f"{allowance.name} holds a link, {member.name}; pack it again with `tar --dereference`"
                )
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, content


class _Member(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile's hook for subclasses. It reads a long name or an extended header into memory, at any size."""
        if self.type in b"LKxgX" and self.size > _MAX_HEADER_BYTES:
            raise ValueError(f"a header of {self.size:,} bytes")
        return super()._proc_member(tar)  # type: ignore[misc, no-any-return]
