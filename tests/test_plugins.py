"""Custom operators, through `runtimes.LABEL.plugins`."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import zoo
from project import QUICK
from zoo import model, normal

from edgepipe.toolchains.elf import read_binary

SWISH = (Path(__file__).parent / "plugins/swish.c").read_text()
BOARD = {"os": "linux", "abi": "aarch64", "python": "3.11", "glibc": "2.36"}
SHAPE = (1, 8, 6, 10)


def network(swish="c = lab.Swish<beta=2.0>(b)", spread=1.0):
    """With a large `spread`, the channels of `a` differ so much that int8 needs a repair."""
    scales = np.geomspace(1, spread, 8).reshape(8, 1, 1, 1)
    made = model(
        f"""g (float[1,8,6,10] x) => (float[1,8,6,10] y) {{
            z = Conv(x, u)  a = Relu(z)  b = Conv(a, v)  {swish}  y = Conv(c, w)
        }}""",
        u=normal(8, 8, 1, 1) * scales / 3,
        v=normal(8, 8, 1, 1, seed=1) / scales.reshape(1, 8, 1, 1) / 2,
        w=normal(8, 8, 1, 1, seed=2) / 3,
        two=2.0,
    )
    made.opset_import.add(domain="lab", version=1)
    return made


def prepare(project, lab_packages, runtimes, spread=1.0, **sections):
    project.write("net.onnx", network(spread=spread))
    project.write("swish.c", SWISH)
    zoo.write_tensors(project, SHAPE, count=12)
    data = {"calibration": "tensors", "evaluation": "tensors", "sdks": {"onnxruntime": str(lab_packages / "sdk")}}
    project.manifest(model="net.onnx", runtimes=runtimes, **data | sections)


def prebuild(project, lab_packages, name, compiler="gcc", *flags):
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    command = [compiler, "-shared", "-fPIC", "-I", lab_packages / "sdk/include", *flags, "swish.c", "-o", name, "-lm"]
    subprocess.run(command, cwd=project.folder, check=True)


def test_source_is_compiled_once_checked_and_published_with_the_model(project, lab_packages):
    project.write("my op/op.cpp", '#include "parts/swish.h"')
    project.write("my op/parts/swish.h", "#define SCALE 0.5\n" + SWISH)
    project.write("my op/build/left over.c", "#error no part of it")
    runtimes = {
        "onnxruntime": {"plugins": "swish.c", "precision": ["fp32", "int8"]},
        "wrong": {"runtime": "onnxruntime", "plugins": "my op"},
        "without": {"runtime": "onnxruntime"},
    }
    prepare(project, lab_packages, runtimes, spread=1000)
    answer = project.run(status=1)
    assert answer.statuses == ["ok", "ok", "gate_failed", "failed"]
    assert sum("compile libswish.so" in title for title in answer.ran) == 1
    full, small, _, without = answer["variants"]
    assert "Swish" in without["error"]
    assert small["model"]["int8_share"] == 1
    assert "was repaired" in answer.stderr

    # The published folder alone gives what the same network of standard operators does.
    published, options = project / full["model"]["path"], onnxruntime.SessionOptions()
    (library,) = json.loads(published.with_name("options.json").read_text())["plugins"]
    options.register_custom_ops_library(str(published.parent / library))
    plain = network("d = Mul(b, two)  e = Sigmoid(d)  c = Mul(b, e)", 1000).SerializeToString()
    got, expected = (
        onnxruntime.InferenceSession(*each).run(None, {"x": normal(*SHAPE)})
        for each in ((published, options), (plain,))
    )
    np.testing.assert_allclose(got, expected, atol=1e-5)

    only = ("--only", "host/onnxruntime/cpu/fp32")
    assert project.build(*only)["tasks"]["ran"] == 0
    project.write("swish.c", SWISH + "syntax error")
    assert "swish.c:" in project.build(*only, status=1).stderr


@pytest.mark.long
def test_a_prebuilt_library_is_chosen_by_its_platform(project, lab_packages):
    prepare(project, lab_packages, {"onnxruntime": {"plugins": "libs"}}, sdks={})
    prebuild(project, lab_packages, "libs/arm64/libswish.so", "aarch64-linux-gnu-gcc")
    assert (
        "this machine needs libswish.so for Linux x86_64, and it is only for Linux aarch64"
        in project.build(status=2).stderr
    )
    prebuild(project, lab_packages, "libs/x64/libswish.so")
    assert project.run().statuses == ["ok"]
    prebuild(project, lab_packages, "libs/fast/libswish.so", "gcc", "-O2")
    assert "are each for Linux x86_64; name one" in project.build(status=2).stderr


@pytest.mark.parametrize(
    ("runtimes", "message"),
    [
        ({"onnxruntime": {}}, "lab:Swish(-1) is not a registered function/op; name its source or its library"),
        ({"onnxruntime": {"plugins": "net.onnx"}}, "net.onnx is no plugin"),
        ({"onnxruntime": {"plugins": "absent.c"}}, "runtimes.onnxruntime.plugins"),
        ({"onnxruntime": {"plugins": "step://make/it"}}, 'unknown step "make"'),
        ({"onnxruntime": {"plugins": "empty.c"}}, "cannot load the plugin libempty.so"),
        ({"onnxruntime": {"plugins": "swish.c", "precision": "int8", "quantize": "vendor"}}, "loads no `plugins`"),
        ({"mnn": {"plugins": "swish.c"}}, "mnn cannot load operators from a plugin"),
        ({"snpe": {"plugins": "swish.c"}}, "`options.udo_packages`"),
    ],
)
def test_mistakes_are_named(project, lab_packages, runtimes, message):
    project.write("empty.c", "int nothing;")
    prepare(project, lab_packages, runtimes)
    assert message in project.build(status=2).stderr


@pytest.mark.long
def test_an_operator_is_diagnosed_and_even_without_shapes_is_quantized_profiled_and_tuned(project, lab_packages):
    prepare(project, lab_packages, {"onnxruntime": {"plugins": "swish.c", "precision": "int8"}}, spread=1000)
    (diagnosed,) = project.cli("diagnose", "net.yaml", "--json")["variants"]
    assert json.loads((project / "results/net/diagnosis.json").read_text())["variants"] == [diagnosed]
    assert [layer["type"] for layer in diagnosed["layers"]] == ["Conv", "Conv", "Swish", "Conv"]
    assert diagnosed["model_sha256"] == project.build()["variants"][0]["model"]["sha256"]
    project.write("swish.c", "#define NO_SHAPES\n" + SWISH)
    answer = project.cli("profile", "net.yaml", "--json", *QUICK)
    assert "Swish" in {layer["type"] for layer in answer["variants"][0]["layers"]}
    assert answer["run"]["variants"][0]["model"]["int8_share"] == 1
    assert (
        project.cli("tune", "net.yaml", "--json", "--keep", "threads", *QUICK)["manifest_lines"].count("swish.c") == 1
    )


@pytest.mark.long
@pytest.mark.network
def test_source_is_cross_compiled_and_loaded_on_arm64_by_both_runners(equipped, lab):
    devices = {runner: lab.ssh("board", target=BOARD, runner=runner) for runner in ("python", "native")}
    prepare(
        equipped, lab.packages, {"onnxruntime": {"plugins": "swish.c", "precision": ["fp32", "int8"]}}, devices=devices
    )
    equipped.prefix = []  # the lab has no network, for the wheels
    for built in equipped.build()["variants"]:
        library = (equipped / built["model"]["path"]).with_name("plugins") / "libswish.so"
        assert read_binary(library, library.name).arch == "aarch64"
    too_old = equipped.build("--only", "native/*", "--set", "devices.native.target.glibc='2.17'", status=2)
    assert "the plugin libswish.so needs glibc 2.27, and the device has 2.17" in too_old.stderr
    equipped.prefix = lab.prefix
    answer = equipped.run()
    assert answer.statuses == ["ok"] * 4
    assert [each["runner"] for each in answer["variants"]] == ["python", "python", "native", "native"]
