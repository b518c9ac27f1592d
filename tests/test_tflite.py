"""LiteRT and Arm NN, which both load TFLite."""

import json
import os
import re
import sys

import numpy as np
import pytest
import zoo
from lab.fixture import PHONE
from project import QUICK
from test_int8 import BLOCKS
from zoo import model, normal

from edgepipe.errors import TaskError
from edgepipe.steps.environments import find_interpreter
from edgepipe.tflite.graph import Graph

pytestmark = pytest.mark.network

BOARD = {"os": "linux", "abi": "aarch64"}


def blocks_project(project, **sections):
    """Every block on one input, each with its own output."""
    blocks = BLOCKS | {
        "padded": "b = Relu(a)  c = Pad(b, border)  d = Conv<group=8>(c, dying, bias)",  # CpuAcc cannot pad a 1x1
        "joined": "b = Conv(a, w)  c = Relu(b)  e = Conv(a, last)  f = Concat<axis=1>(c, e, a)  d = Conv(f, wide)",
        "hard swish": "b = Conv(a, w)  d = HardSwish(b)",
        "overhung": "b = Conv(a, w)  d = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)",
        "depthwise": "b = Conv<group=8, pads=[1,1,1,1]>(a, dying, bias)  d = Tanh(b)",
        "upsampled": "d = ConvTranspose<strides=[2,2]>(a, up, bias)",
    }
    weights = {name: normal(8, 8, 1, 1, seed=seed) / 3 for seed, name in enumerate(("first", "w", "last"))}
    weights |= {"zero": 0.0, "six": 6.0, "five": 5.0, "twice": [1.0, 1, 2, 2], "border": [0, 0, 1, 1] * 2}
    weights |= {"uneven": np.repeat([1.0, 5], 4).reshape(1, 8, 1, 1), "half": normal(4, 4, 1, 1) / 2}
    weights |= {"wide": normal(8, 24, 1, 1) / 5, "up": normal(8, 8, 2, 2) / 3, "bias": normal(8), "dense": normal(5, 8)}
    weights["dying"] = normal(8, 1, 3, 3) * np.array([1e-20] + [0.3] * 7).reshape(8, 1, 1, 1)
    lines = ["a = Conv(x, first)  p = GlobalAveragePool(a)  q = Flatten(p)  y = Gemm<transB=1>(q, dense)"]
    for number, block in enumerate(blocks.values()):
        own = re.sub(r"\b([b-fr]|small|large)\b", rf"\g<1>{number}", f"{block}  r_ = Conv(d, last)")
        lines.append(own.replace("r_ =", f"y{number} ="))
    outputs = ", ".join(f"float[?,?,?,?] y{number}" for number in range(len(blocks)))
    project.write(
        "net.onnx", model(f"g (float[1,8,6,10] x) => (float[1,5] y, {outputs}) {{ {' '.join(lines)} }}", **weights)
    )
    zoo.write_tensors(project, (1, 8, 6, 10), count=12)
    project.manifest(model="net.onnx", calibration="tensors", evaluation="tensors", **sections)


def operators(project, variant):
    return [op.kind for op in Graph(project / variant["model"]["path"]).ops]


@pytest.mark.long
def test_int8_is_whole_and_close_in_common_blocks_with_both_runners(equipped):
    kept = {"runtime": "litert", "precision": "int8", "devices": "host", "quantize": {"keep_float": "a"}}
    devices = {"host": "local", "native": {"url": "local", "runner": "native"}}
    blocks_project(equipped, devices=devices, runtimes={"litert": {"precision": ["fp32", "int8"]}, "kept": kept})
    answer = equipped.run()
    assert answer.statuses == ["ok"] * 5
    full, small, _, native, kept = answer["variants"]
    assert (small["model"]["int8_share"], native["runner"]) == (1, "native")
    assert 0.9 < kept["model"]["int8_share"] < 0.99
    assert min(each["centered_cosine"] for each in small["accuracy"]["outputs"].values()) > 0.97
    assert native["accuracy"]["cosine"] == pytest.approx(small["accuracy"]["cosine"], abs=1e-6)
    assert {"HARD_SWISH", "FULLY_CONNECTED"} <= set(operators(equipped, full))
    # It turns to float only at its outputs.
    assert operators(equipped, small).count("DEQUANTIZE") == len(small["accuracy"]["outputs"])


def test_arguments_reach_onnx2tf_and_its_failure_shows_its_command_and_log(equipped):
    equipped.write("net.onnx", zoo.cnn())
    runtimes = {"litert": {}, "kept": {"runtime": "litert", "convert": {"args": ["-k", "image"]}}}
    equipped.manifest(
        model="net.onnx", runtimes=runtimes | {"bad": {"runtime": "litert", "convert": {"args": ["--wrong"]}}}
    )
    plain, kept, bad = equipped.run(status=1)["variants"]
    for variant, shape in ((plain, [1, 24, 32, 3]), (kept, [1, 3, 24, 32])):
        options = json.loads((equipped / variant["model"]["path"]).with_name("options.json").read_text())
        assert (variant["status"], options["inputs"][0]["shape"]) == ("ok", shape)
    assert "onnx2tf exited with status 2" in bad["error"]
    assert "unrecognized arguments: --wrong" in bad["error"]


def test_a_missing_python_is_named_with_its_remedy():
    assert os.path.samefile(find_interpreter({}), sys.executable)
    with pytest.raises(TaskError, match=r"the tool needs Python >=3.99, .* python install 3.99"):
        find_interpreter({"python": ">=3.99", "needed_by": "the tool"})


@pytest.mark.long
def test_litert_runs_on_a_gpu_with_both_runners_and_never_falls_back(equipped, lab_packages):
    driver = {"library_path": str(next(lab_packages.glob("vulkan/**/libvulkan_lvp.so"))), "api_version": "1.3.0"}
    equipped.write("driver.json", json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    equipped.write("net.onnx", zoo.cnn())
    devices = {"host": "local", "native": {"url": "local", "runner": "native"}}
    equipped.manifest(
        model="net.onnx", devices=devices, runtimes={"litert": {"backend": "gpu", "precision": ["fp32", "fp16"]}}
    )
    equipped.env["VK_ICD_FILENAMES"] = str(equipped / "absent.json")
    assert all(
        "no driver for this GPU" in each["error"] for each in equipped.run("--only", "*/fp32", status=1)["variants"]
    )
    equipped.env["VK_ICD_FILENAMES"] = str(equipped / "driver.json")
    for variant in equipped.run()["variants"]:
        assert (variant["status"], variant["backend_used"], variant["emulated"]) == ("ok", "gpu", True)
        assert (variant["accuracy"]["outputs"]["logits"]["error"] < 1e-5) == (variant["precision"] == "fp32")


def build_then_run(project, lab, *args, status=0, built=0):
    """The lab has the devices, and no network."""
    project.prefix = []
    project.cli("build", *args, status=built)
    project.prefix = lab.prefix
    return project.cli("run", *args, "--json", *QUICK, status=status).variants


@pytest.mark.long
def test_arm_nn_of_two_releases_and_litert_run_on_arm(equipped, lab):
    old, new = (str(lab.packages / f"armnn-{release}") for release in ("20.08", "23.08"))
    armhf = {"target": {"os": "android", "abi": "armeabi-v7a"}, "toolchain": {"prefix": "arm-linux-gnueabihf-"}}
    devices = {
        "old": lab.ssh("board", target=BOARD | {"python": "3.11", "glibc": "2.36"}),
        "new": lab.ssh("newboard", target=BOARD),
        "armhf": {"url": PHONE, **armhf},
    }
    runtimes = {
        "armnn": {"devices": "old", "precision": ["fp32", "int8"], "threads": 1},
        "gpu": {"runtime": "armnn", "devices": "old", "backend": "gpu", "options": {"fallback": "CpuAcc"}},
        "late": {"runtime": "armnn", "devices": "new", "precision": ["fp32", "fp16", "int8"]},
        "small": {"runtime": "armnn", "devices": "armhf", "backend": ["CpuRef", "cpu"]},
        "litert": {"devices": ["old", "new"], "precision": ["fp16", "int8"]},
    }
    blocks_project(equipped, devices=devices, runtimes=runtimes, sdks={"armnn": old, "late": new})
    variants = build_then_run(equipped, lab, "net.yaml", "--set", "evaluation.count=3", status=1, built=1)
    errors = {name: each["error"] for name, each in variants.items() if each["status"] != "ok"}
    assert "older than 23.08" in errors.pop("old/armnn/cpu/int8/t1")
    assert "cannot load the model on GpuAcc" in errors.pop("old/gpu/gpu/fp32")
    assert "has no CpuAcc backend" in errors.pop("armhf/small/cpu/fp32")
    assert "only on Arm CPUs from v8.2" in errors.pop("old/litert/cpu/fp16")
    assert (errors, len(variants)) == ({}, 12)
    versions = [variants[name]["runtime_version"][:5] for name in ("old/armnn/cpu/fp32/t1", "new/late/cpu/int8")]
    assert versions == ["20.08", "23.08"]
    assert [variants[f"{name}/litert/cpu/int8"]["runner"] for name in ("old", "new")] == ["python", "native"]


@pytest.mark.long
def test_the_caffe_example_is_cross_compiled_for_arm_nn_on_a_board(equipped, lab):
    manifest = equipped.cli("init", "--example", "digits_caffe_armnn", "--json")["manifest"]
    equipped.env["BOARD_URL"] = "ssh://newboard"
    local = {"devices": {"board": {"ssh_config": lab.ssh_config}}, "sdks": {"armnn": str(lab.packages / "armnn-23.08")}}
    equipped.manifest("edgepipe.local.yaml", **local)
    for variant in build_then_run(equipped, lab, manifest).values():
        assert (variant["status"], variant["backend_used"]) == ("ok", "CpuAcc")
        assert variant["accuracy"]["metrics"]["top1"] > 0.95
