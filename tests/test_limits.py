"""Past each limit of docs/limits.md, the command refuses within a cap on memory, processor time and file size."""

import gzip
import io
import resource
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
import zoo
from project import finish

BASE = "model: net.onnx\nruntimes: [onnxruntime]\n"
CAPS = {resource.RLIMIT_DATA: 1 << 30, resource.RLIMIT_CPU: 30, resource.RLIMIT_FSIZE: 50 << 20}
MANY = range(50_000)

long = pytest.mark.long


def refusal(project, *settings):
    def cap():
        for kind, limit in CAPS.items():
            resource.setrlimit(kind, (limit, limit))

    project.env["OPENBLAS_NUM_THREADS"] = "1"  # each thread reserves memory
    options = [word for setting in settings for word in ("--set", setting)]
    return finish(project.start("run", "net.yaml", "-j", "1", "--json", *options, preexec_fn=cap), 2).stderr


def chain(levels, body):
    return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} {body.replace('*', f'*a{n}')}\n" for n in range(levels))


def sweep(label, values):
    return f"{label}: {list(range(1, values + 1))}"


MANIFESTS = {
    "size": (lambda: "#" * (17 << 20), "may hold 16 MB", ()),
    "nesting": (lambda: "- " * 1_000_000, "more than 64 levels", ()),
    "nesting by aliases": (lambda: chain(50, "[" * 50 + "*" + "]" * 50), "more than 64 levels", ()),
    "aliases": (lambda: chain(12, "[*, *, *, *, *, *]"), "aliases expand to more than 1,000,000 values", ()),
    "aliased text": (lambda: f"a: &a '${{A}}{'x' * 1_000_000}'\nb: [{'*a,' * 5000}]", "or 16 MB", ()),
    "values": (lambda: f"a: [{'x,' * 8_000_000}]", "it holds more than 1,000,000 values", long),
    "unknown keys": (lambda: "".join(f"k{n}: 1\n" for n in MANY), "and more", long),
    "repeated keys": (lambda: "".join(f"k{n}: 1\nk{n}: 2\n" for n in MANY), "and more", long),
    "unknown runtimes": (lambda: "model: a\nruntimes:\n" + "".join(f" r{n}:\n" for n in MANY), "and more", long),
    "variants": (
        lambda: f"model: a\nruntimes: {{mnn: {{{sweep('threads', 1000)}, backend: {['cpu'] * 1000}}}}}",
        "10,000 variants",
        long,
    ),
    "experiments": (
        lambda: "manifests: one.yaml\nmatrix:\n" + "".join(f" {sweep(f'k{n}', 10)}\n" for n in range(20)),
        "1,000 experiments",
        long,
    ),
    "variants of a pipeline": (
        lambda: f"manifests: one.yaml\nset:\n {sweep('runtimes.mnn.threads', 999)}\nmatrix:\n {sweep('name', 999)}",
        "10,000 variants",
        long,
    ),
    "dotted key": (lambda: f"manifests: one.yaml\nset:\n ? {'a.' * 5000}a\n : 1", "more than 64 levels", long),
    "extends": (lambda: "extends: 30.yaml", "may extend 100 files", ()),
}


@pytest.mark.parametrize(
    ("text", "message"), [pytest.param(*case, id=name, marks=marks) for name, (*case, marks) in MANIFESTS.items()]
)
def test_manifests(project, text, message):
    project.write("one.yaml", BASE)
    for number in range(31):
        project.write(f"{number}.yaml", f"extends: [{number - 1}.yaml, {number - 1}.yaml]" if number else BASE)
    project.write("net.yaml", text().encode())
    assert message in refusal(project)


def png(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1 << 20))) + chunk(b"IEND", b"")


def zip_of(size, count):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for number in range(count):
            archive.writestr(f"{number}.npy", "x")
            archive.filelist[-1].file_size = size
    return packed.getvalue()


def tar_of(size, kind):
    """Zeros follow its one header."""
    member = tarfile.TarInfo("a.png")
    member.size, member.type = size, kind
    return gzip.compress(member.tobuf()) + gzip.compress(bytes(20 << 20)) * 100


def npy_of(shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


@long
@pytest.mark.parametrize(
    ("setting", "name", "content", "message"),
    [
        ("evaluation", "a.png", lambda: png(20_000), "more than 178,956,970 pixels"),
        ("evaluation", "a.zip", lambda: zip_of(40 << 20, 100), "more than 200 times its size"),
        ("evaluation", "a.tgz", lambda: tar_of(2000 << 20, tarfile.REGTYPE), "more than 200 times its size"),
        ("evaluation", "a.tgz", lambda: tar_of(2000 << 20, tarfile.GNUTYPE_LONGNAME), "a header of"),
        ("evaluation", "a.npz", lambda: zip_of(2000 << 20, 1), "far more than the model takes"),
        ("evaluation", "a.npy", lambda: npy_of((1 << 40,)), "it is damaged"),
        ("evaluation.labels", "a.csv", lambda: b"," * 100_000 + b"\nx,y" * 100_000, "names none of"),
        ("model.classes", "a.txt", lambda: b"cat\n" * 5_000_000, "at most 16 MB"),
        ("model.source", "a.prototxt", lambda: b"a { " * 1_000_000, "more than 32 levels"),
        ("model.source", "a.prototxt", lambda: b"a: " + b'"\\' * 1_000_000, "expected a value"),
    ],
)
def test_files(project, setting, name, content, message):
    project.write("net.onnx", zoo.channel_means())
    project.write("val/0.png", zoo.photo(0))
    project.write("labels.txt", "0.png 1")
    project.write(name, content())
    project.write("net.yaml", BASE + "evaluation: val")
    labelled = ("model.task=classification", "evaluation.labels=labels.txt") * (setting != "evaluation")
    assert message in refusal(project, *labelled, f"{setting}={name}")


@long
def test_the_size_of_an_input(project):
    project.write("net.onnx", zoo.model("g (float[1,N] x) => (float[1,N] y) { y = Relu(x) }"))
    project.write("net.yaml", BASE)
    assert "may hold 500,000,000 values" in refusal(project, "model.inputs.x.shape=[1, 10000000000]")
