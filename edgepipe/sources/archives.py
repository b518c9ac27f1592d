"""Unpacks zip and tar files."""

import lzma
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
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


def unpack(context: Context) -> Made:
    return Made({OUT: extract(context, "archive")})


def extract(context: Context, input_name: str, refuse_links: bool = True) -> Path:
    """Links are never made: they are refused, or left out."""
    name, archive = context.inputs[input_name].root, context.path(input_name)
    target = context.folder / f"unpacked-{input_name}" / name
    target.mkdir(parents=True)
    allowance = 1e9 + MAX_EXPANSION * archive.stat().st_size
    try:
        for count, (member, size, stream) in enumerate(_members(archive, name, refuse_links), 1):
            allowance -= size
            if allowance < 0 or count > MAX_FILES:
                raise InputError(
                    f"{name} expands to more than {MAX_EXPANSION} times its size or {MAX_FILES:,} files; "
                    "if it is sound, unpack it and name the folder"
                )
            relative = posixpath.normpath(member.replace("\\", "/"))
            if relative.startswith("/") or relative.split("/")[0] == "..":
                raise InputError(f"{name} holds {member}, which lies outside the archive; pack it again")
            (target / relative).parent.mkdir(parents=True, exist_ok=True)
            with open(target / relative, "wb") as file:
                shutil.copyfileobj(stream, file)
            context.progress(f"{count} files")
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
        raise InputError(f"{name} is cut short, encrypted or not an archive ({str(error).splitlines()[0]})") from None
    return target


def _members(archive: Path, name: str, refuse_links: bool) -> Iterator[tuple[str, int, IO[bytes]]]:
    if name.lower().endswith(_ZIP_SUFFIXES):
        with zipfile.ZipFile(archive) as packed:
            for entry in packed.infolist():
                if not entry.is_dir():
                    with packed.open(entry) as stream:
                        yield entry.filename, entry.file_size, stream
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if refuse_links and (member.issym() or member.islnk()):
                raise InputError(f"{name} holds a link, {member.name}; pack it again with `tar --dereference`")
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, member.size, content
