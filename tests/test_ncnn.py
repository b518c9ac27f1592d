import json
import os
import shutil
import struct
from pathlib import Path

import ncnn
import numpy as np
import pytest
import zoo
from conftest import needs
from zoo import model, normal

pytestmark = [pytest.mark.network, pytest.mark.usefixtures("equipped")]  # pnnx is installed on first use


def published(project, variant):
    param = project / variant["model"]["path"]
    return param, json.loads(param.with_name("options.json").read_text())["settings"]


def test_forms_that_pnnx_gets_wrong_are_restated(project):
    names = ["near", "smooth", "same", "uneven", "overhung", "mean", "bytes", "words", "last", "steps", "gru", "x"]
    names += ["lower", "right", "heads", "total"]
    awkward = model(
        f"""g (float[1,4,6,8] x, uint8[1,5,7,3] pixels, int64[1,6] ids, float[5,1,6] series)
            => ({", ".join(f"float {name}" for name in names)}) {{
            near = Resize(x, , twice)
            smooth = Resize<mode="linear">(x, , twice)
            same = MaxPool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x)
            uneven = AveragePool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_LOWER">(x)
            overhung = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1,
                                   count_include_pad=1>(x)
            a = Relu(x)  b = Mul(x, gain)  mean = Mean(x, a, b)
            c = Cast<to=1>(pixels)  d = Transpose<perm=[0,3,1,2]>(c)  e = Conv(d, w)
            bytes = Transpose<perm=[0,2,3,1]>(e)
            lower = Conv<strides=[2,2], auto_pad="SAME_LOWER">(x, square)
            left, right = Split<axis=3>(x)
            f = Reshape(lower, tokens)  g = MatMul(f, qkv)  h = Add(g, shift)  i = Reshape(h, five_axes)
            j = Transpose<perm=[2,0,3,1,4]>(i)  heads = Gather(j, second)
            total = ReduceSum(x, one_axis)
            words = Gather(table, ids)
            steps, last = LSTM<hidden_size=4, direction="bidirectional">(series, lw, lr, lb)
            gru = GRU<hidden_size=4, linear_before_reset=1>(series, gw, gr) }}""",
        twice=[1.0, 1, 2, 2],
        gain=normal(4, 1, 1),
        w=normal(64, 3, 1, 1),
        table=normal(3, 4),
        lw=normal(2, 16, 6),
        lr=normal(2, 16, 4),
        lb=normal(2, 32),
        gw=normal(1, 12, 6),
        gr=normal(1, 12, 4),
        square=normal(5, 4, 3, 3),
        tokens=[1, 5, 12],
        qkv=normal(12, 24),
        shift=normal(24),
        five_axes=[1, 5, 3, 2, 4],
        second=1,
        one_axis=[2],
    )
    for output in awkward.graph.output:
        output.type.tensor_type.ClearField("shape")
    awkward.graph.initializer[1].name = "a gain"
    project.write("net.onnx", zoo.renamed(awkward, {"gain": "a gain"}))
    half = {"runtime": "ncnn", "convert": {"args": ["fp16=1"]}, "gates": {"min_cosine": 0.999}}
    again = {"runtime": "ncnn", "convert": {"args": ["optlevel=2"]}, "options": {"packing": False}}
    project.manifest(model="net.onnx", runtimes={"ncnn": {}, "half": half, "again": again})
    full, half, again = project.run()["variants"]
    assert [each["status"] for each in (full, half, again)] == ["ok"] * 3
    assert min(full["accuracy"]["outputs"][name]["cosine"] for name in names) > 0.999999
    assert half["model"]["bytes"] < full["model"]["bytes"]
    (param, settings), (other, unpacked) = published(project, full), published(project, again)
    assert not any(value for flag, value in settings.items() if "16" in flag)
    assert (settings["use_packing_layout"], unpacked["use_packing_layout"]) == (True, False)
    for suffix in (".param", ".bin"):  # two conversions, in two folders
        assert param.with_suffix(suffix).read_bytes() == other.with_suffix(suffix).read_bytes()


def test_a_missing_operator_is_named_with_its_node(project):
    text = """g (float[1,4,6,8] x) => (float[1,4,?,?] y) {
        [fine] a = MaxPool<kernel_shape=[2,2]>(x)  [wide] b = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(a)
        [winner] y = Hardmax(b) }"""
    project.write("net.onnx", model(text))
    project.write("branch.onnx", zoo.ODD_MODELS["branch"])
    moved = {"runtime": "ncnn", "convert": {"args": ["ncnnparam=elsewhere"]}}
    project.manifest(model="net.onnx", runtimes={"ncnn": {}, "moved": moved})
    lacking, moved = project.build(status=2)["variants"]
    assert "ncnn lacks MaxPool (node wide), Hardmax (node winner)" in lacking["error"]
    assert "remove ncnnparam=elsewhere" in moved["error"]
    assert "ncnn lacks If (node y)" in project.build("--set", "model=branch.onnx", status=1).stderr


MACS = {"stem": 8 * 10 * 16 * 27, "depthwise": 8 * 10 * 16 * 9, "grouped": 8 * 10 * 16 * 4, "side": 8 * 10 * 16 * 16}
MACS |= {"dense": 16 * 12, "rows": 16 * 80 * 8, "up": 8 * 10 * 16 * 2 * 4}


def mobile_project(project, batch=1, **sections):
    """Every kind of layer that has an int8 form, and one that has none."""
    network = model(
        f"""g (float[{batch},3,8,10] x) => (float[?,12] y, float[?,16,8] z, float[?,2,16,20] large) {{
            [stem] a = Conv<pads=[1,1,1,1]>(x, w1, b1)  b = Relu(a)
            [depthwise] c = Conv<pads=[1,1,1,1], group=16>(b, w2, b1)  d = Clip(c, zero, six)
            [grouped] e = Conv<group=4>(d, w3)  f = LeakyRelu<alpha=0.1>(e)
            [side] g = Conv(d, w4)  h = Sigmoid(g)  i = Mul(f, h)
            j = GlobalAveragePool(i)  k = Flatten(j)  [dense] y = Gemm<transB=1>(k, w5, b5)
            l = Reshape(i, flat)  [rows] z = MatMul(l, w6)
            [up] large = ConvTranspose<strides=[2,2]>(i, w7) }}""",
        w1=normal(16, 3, 3, 3) / 5,
        b1=normal(16) / 5,
        w2=normal(16, 1, 3, 3, seed=2) / 3,
        w3=normal(16, 4, 1, 1, seed=3),
        w4=normal(16, 16, 1, 1, seed=4) / 4,
        w5=normal(12, 16, seed=5),
        b5=normal(12) / 5,
        w6=normal(80, 8, seed=6),
        w7=normal(16, 2, 2, 2, seed=7),
        zero=0.0,
        six=6.0,
        flat=[batch, 16, 80],
    )
    project.write("net.onnx", network)
    zoo.write_tensors(project, (batch, 3, 8, 10), count=12)
    project.manifest(
        **{"model": "net.onnx", "calibration": "tensors", "evaluation": "tensors", "quantize": "minmax"} | sections
    )


def share_without(*names):
    return pytest.approx(1 - sum(MACS[name] for name in names) / sum(MACS.values()))


def test_int8_covers_each_kind_of_layer_and_is_measured_again_as_a_ready_file(project):
    kept = {"runtime": "ncnn", "precision": "int8", "quantize": {"keep_float": ["side", "dense"]}}
    mobile_project(project, runtimes={"ncnn": {"precision": "int8"}, "kept": kept})
    whole, kept = project.run()["variants"]
    assert whole["model"]["int8_share"] == share_without("up")
    assert kept["model"]["int8_share"] == share_without("up", "side", "dense")
    for variant in (whole, kept):
        assert all(0.998 < each["cosine"] < 0.999999 for each in variant["accuracy"]["outputs"].values())
    param, _ = published(project, whole)
    # The stem hands int8 on. So does the depthwise layer, but only where both that read it take int8.
    assert [published(project, each)[0].read_text().count(" 8=10") for each in (whole, kept)] == [2, 1]

    project.write("ready.param", param.read_bytes().replace(b"\n", b"\r\n"))
    shutil.copyfile(param.with_suffix(".bin"), project / "ready.bin")
    project.manifest(model={"source": "ready.param", "reference": "net.onnx"}, evaluation="tensors", runtimes=["ncnn"])
    (ready,) = project.run()["variants"]
    assert (ready["status"], ready["precision"]) == ("ok", "int8")
    assert ready["accuracy"]["cosine"] == pytest.approx(whole["accuracy"]["cosine"], abs=1e-9)
    assert published(project, ready)[0].read_bytes() == (project / "ready.param").read_text().encode()


PARAM = b"7767517\n2 2\nInput data 0 1 data\nInnerProduct dense 1 1 data y 0=8 2=128\n"
WEIGHTS = bytes(4) + normal(16, 8).T.tobytes()


@pytest.mark.parametrize(
    ("param", "weights", "message"),
    [
        (PARAM, WEIGHTS[:-4], "the weights end before those of dense do"),
        (PARAM, WEIGHTS + bytes(8), "no layer reads the last 8 bytes"),
        (PARAM, b"version https://git-lfs.github.com/spec/v1\n", "net.bin is a Git LFS pointer"),
        (PARAM[:32], WEIGHTS, "it promises 2 layers, and has 1"),
        (struct.pack("<3i", 7767517, 2, 2), WEIGHTS, "binary .param.bin"),
        (PARAM.replace(b"InnerProduct", b"Focus"), WEIGHTS, "needs Focus (layer dense)"),
    ],
    ids=["short weights", "long weights", "pointer", "short text", "binary", "custom layer"],
)
def test_a_bad_ready_file_is_named(project, param, weights, message):
    project.write("net.param", param)
    project.write("net.bin", weights)
    project.manifest(model="net.param", runtimes=["ncnn"])
    assert message in project.build(status=2).stderr


@pytest.mark.long
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_ready_file_from_windows_is_published_as_a_clean_one(project, encoding):
    project.write("模型 1/NET.PARAM", PARAM.decode().replace("\n", "\r\n").encode(encoding))
    project.write("模型 1/NET.BIN", WEIGHTS)
    project.manifest(model={"source": "模型 1/NET.PARAM", "inputs": {"data": {"shape": [1, 16]}}}, runtimes=["ncnn"])
    assert published(project, project.run()["variants"][0])[0].read_bytes() == PARAM


def test_vulkan_runs_for_real_and_never_falls_back(project):
    if not ncnn.get_gpu_count():
        needs("it needs a Vulkan device, such as that of Debian's mesa-vulkan-drivers")
    info = ncnn.get_gpu_info(ncnn.get_default_gpu_index())
    project.write("net.onnx", zoo.dense())
    project.write("net.param", PARAM)  # its Input has no shape, so it takes the reference's
    project.write("net.bin", WEIGHTS)
    runtimes = {"ncnn": {"backend": "gpu", "precision": ["fp32", "fp16"]}}
    project.manifest(model={"source": "net.param", "reference": "net.onnx"}, runtimes=runtimes)
    full, half = project.run()["variants"]
    assert 1 - full["accuracy"]["cosine"] < 1e-10 < 1 - half["accuracy"]["cosine"] < 1e-4
    assert published(project, full)[1]["gpu"] == info.device_name()
    assert full["emulated"] == info.device_name().startswith("llvmpipe")

    project.env["VK_ICD_FILENAMES"] = str(project / "no driver.json")
    assert "ncnn finds no Vulkan device" in project.run("--only", "*/fp32", status=1).stderr


def test_a_layer_without_a_shader_runs_on_the_cpu_only_when_allowed(project):
    if not ncnn.get_gpu_count():
        needs("it needs a Vulkan device, such as that of Debian's mesa-vulkan-drivers")
    project.write("net.param", "7767517\n2 2\nInput data 0 1 data 0=4 1=4\nDiag corner 1 1 data y\n")
    project.write("net.bin", b"")
    allowed = {"runtime": "ncnn", "backend": "gpu", "options": {"allow_cpu_layers": True}}
    project.manifest(model="net.param", runtimes={"ncnn": {"backend": "gpu"}, "allowed": allowed})
    refused, allowed = project.build(status=1)["variants"]
    assert "on the CPU, first Diag corner" in refused["error"]
    assert published(project, allowed)[1]["cpu_layers"] == ["Diag corner"]


def test_the_native_adapter_runs_with_a_real_sdk(project):
    if not os.environ.get("EDGEPIPE_TEST_NCNN_SDK"):
        pytest.skip("EDGEPIPE_TEST_NCNN_SDK does not name a folder with ncnn's include/ and libncnn.so")
    sdk = Path(os.environ["EDGEPIPE_TEST_NCNN_SDK"]).resolve()
    built_with = next(sdk.rglob("platform.h")).read_text()
    mobile_project(
        project,
        batch=2 if "NCNN_BATCH 1" in built_with else 1,
        devices={"it": {"url": "local", "runner": "native"}},
        runtimes={"ncnn": {"precision": ["fp32", "int8"]}, "gpu": {"runtime": "ncnn", "backend": "gpu"}},
        sdks={"ncnn": str(sdk)},
    )
    has_gpu = "NCNN_VULKAN 1" in built_with and ncnn.get_gpu_count()
    full, small, gpu = project.run(status=0 if has_gpu else 1)["variants"]
    assert [(each["status"], each["runner"]) for each in (full, small)] == [("ok", "native")] * 2
    assert small["model"]["int8_share"] == share_without("up")
    assert np.isclose(gpu["accuracy"]["cosine"], 1) if has_gpu else "would run on the CPU" in gpu["error"]
