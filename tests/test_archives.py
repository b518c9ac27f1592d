"""Archives and devices' replies write inside their folders, or not at all."""

import contextlib
import io
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgepipe.devices.remote import _unpack
from edgepipe.errors import InputError, TaskError
from edgepipe.sources.archives import write_members


def zipped(*names, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name in names:
            archive.writestr(name, "content")
    return packed.getvalue()


def tarred(*names, mode="w", kind=tarfile.REGTYPE):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for position, name in enumerate(names):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (kind, "..") if position == 0 else (tarfile.REGTYPE, "")
            archive.addfile(member)
    return packed.getvalue()


def unpacked(folder, name, content, **options):
    (folder / "archive").write_bytes(content)
    target = folder / "a" / "b" / name
    try:
        return [str(path.relative_to(target)) for path in write_members(folder / "archive", target, **options)]
    finally:
        strays = [path for path in folder.rglob("*") if not (path.is_relative_to(target) or path in target.parents)]
        assert strays == [folder / "archive"]


@pytest.mark.parametrize(("name", "pack"), [("a.ZIP", zipped), ("a.tar", tarred)])
@pytest.mark.parametrize(
    ("members", "message"),
    [
        (["../x"], "outside the archive"),
        (["a\\..\\..\\x"], "outside the archive"),
        (["{here}/x"], "outside the archive"),
        (["x", "x/y"], "a file and a folder"),
        (["x" * 300], "too long"),
        (["x/" * 2000 + "y"], "levels deep"),
    ],
)
def test_a_member_that_cannot_be_written_inside_is_refused(tmp_path, name, pack, members, message):
    with pytest.raises(InputError, match=message):
        unpacked(tmp_path, name, pack(*(each.format(here=tmp_path) for each in members)))


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_no_link_is_made(tmp_path_factory, kind):
    content = tarred("up", "up/x", kind=kind)
    assert unpacked(tmp_path_factory.mktemp("sdk"), "a.tar", content, refuse_links=False) == ["up/x"]
    with pytest.raises(InputError, match="holds a link"):
        unpacked(tmp_path_factory.mktemp("photos"), "a.tar", content)


def test_names_in_a_zip_are_utf8_or_refused(tmp_path_factory):
    from_macos = zipped("XXX/a.png").replace(b"XXX", "猫".encode())
    assert unpacked(tmp_path_factory.mktemp("macos"), "a.zip", from_macos) == ["猫/a.png"]
    with pytest.raises(InputError, match="not in UTF-8"):
        unpacked(tmp_path_factory.mktemp("windows"), "a.zip", zipped("XX/a.png").replace(b"XX", "狗".encode("gbk")))


WHOLE = {"a.zip": zipped("a/b", "c"), "b.zip": zipped("a/b", "c", method=zipfile.ZIP_BZIP2)}
WHOLE |= {f"a.tar.{kind}": tarred("a/b", "c", mode=f"w:{kind}") for kind in ("gz", "bz2", "xz")}


@given(st.sampled_from(sorted(WHOLE)), st.integers(0, 250), st.binary(min_size=1, max_size=4), st.booleans())
def test_a_damaged_archive_is_unpacked_or_named(tmp_path_factory, name, at, noise, cut):
    content = WHOLE[name][:at] + (b"" if cut else noise + WHOLE[name][at + len(noise) :])
    try:
        assert len(unpacked(tmp_path_factory.mktemp("damaged"), name, content)) <= 2
    except InputError as error:
        assert str(error).startswith(name)  # noqa: PT017


@pytest.mark.parametrize("name", ["../x", "..", "a/../../x", "{here}/x", "x"])
def test_a_device_names_only_plain_files(tmp_path, name):
    (folder := tmp_path / "pulled").mkdir()
    with contextlib.nullcontext() if name == "x" else pytest.raises(TaskError, match="not a plain one"):
        assert _unpack(io.BytesIO(f"2 {name.format(here=tmp_path)}\n\nok".encode()), folder)
    assert sorted(tmp_path.rglob("*")) == [folder, *[folder / "x"] * (name == "x")]
