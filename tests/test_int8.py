import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import zoo
from zoo import model, normal


def tensor_project(project, network, shape, **sections):
    project.write("net.onnx", network)
    zoo.write_tensors(project, shape)
    project.manifest(**{"model": "net.onnx", "calibration": "tensors", "runtimes": zoo.BOTH_INT8} | sections)


def test_int8_is_small_close_and_rebuilt_alone_when_a_photo_changes(project):
    zoo.classifier_project(project, evaluation="val")
    project.write("net.onnx", zoo.cnn(width=128))
    zoo.write_photos(project, "val", first=50)
    first = project.run()
    assert first.statuses == ["ok"] * 4
    assert first.ran.count("calibrate") == 1
    for full, small in zip(first["variants"][::2], first["variants"][1::2], strict=True):
        assert (full["model"]["int8_share"], small["model"]["int8_share"]) == (0, 1)
        assert small["model"]["bytes"] < 0.3 * full["model"]["bytes"]
        assert 0.99 < small["accuracy"]["cosine"] < full["accuracy"]["cosine"]
    assert project.build()["tasks"]["ran"] == 0

    project.write("photos/3.png", zoo.photo(3).point(lambda value: 255 * (value > 127)))
    again = project.build()
    assert {"quantize onnxruntime", "quantize mnn"} <= set(again.ran)
    assert not [title for title in again.ran if "fp32" in title or title.startswith(("convert", "import"))]


def test_int8_share_follows_the_layers_kept_in_float(project):
    zoo.classifier_project(project, runtimes=zoo.BOTH_INT8, quantize={"keep_float": "a"})
    first, second, last = 24 * 32 * 16 * 27, 12 * 16 * 16 * 144, 160
    shares = [each["model"]["int8_share"] for each in project.run()["variants"]]
    assert shares == pytest.approx([(second + last) / (first + second + last)] * 2, abs=0.01)
    assert (
        "none of this model's multiplications in int8"
        in project.run("--set", "quantize.keep_float='*'", status=1).stderr
    )
    assert 'unknown layer "Cnov"' in project.run("--set", "quantize.keep_float=Cnov", status=2).stderr


BLOCKS = {
    "residual": "b = Conv(a, w)  c = Add(a, b)  d = Relu(c)",
    "residual, pooled": "b = Conv(a, w)  c = Add(a, b)  r = Relu(c)  d = MaxPool<kernel_shape=[2,2]>(r)",
    "averaged": "b = Conv(a, w)  c = Mul(a, b)  e = GlobalAveragePool(c)  d = Transpose<perm=[0,1,3,2]>(e)",
    "split": """b = Conv(a, w)  c = Mul(b, uneven)  small, large = Split<axis=1>(c)  e = Conv(small, half)
                f = Mul(e, five)  d = Concat<axis=1>(f, large)""",
    "pooled": "b = Relu(a)  d = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)",
    "relu6": "b = Conv(a, w)  d = Clip(b, zero, six)",
    "swish": "b = Conv(a, w)  c = Sigmoid(b)  d = Mul(b, c)",
    "leaky, resized": "b = Conv(a, w)  c = LeakyRelu<alpha=0.1>(b)  d = Resize(c, , twice)",
    "padded": "b = Relu(a)  c = Pad(b, border)  d = Conv(c, w)",
}


@pytest.mark.parametrize("block", BLOCKS)
def test_common_blocks_keep_their_accuracy(project, block):
    weights = {name: normal(8, 8, 1, 1, seed=seed) / 3 for seed, name in enumerate(("first", "w", "last"))}
    constants = {"zero": 0.0, "six": 6.0, "five": 5.0, "twice": [1.0, 1, 2, 2], "border": [0, 0, 1, 1] * 2}
    constants |= {"uneven": np.repeat([1.0, 5], 4).reshape(1, 8, 1, 1), "half": normal(4, 4, 1, 1) / 2}
    text = f"g (float[1,8,6,6] x) => (float[1,8,?,?] y) {{ a = Conv(x, first)  {BLOCKS[block]}  y = Conv(d, last) }}"
    tensor_project(project, model(text, **weights, **constants), (1, 8, 6, 6), evaluation="tensors")
    for variant in project.run()["variants"]:
        assert variant["accuracy"]["outputs"]["y"]["centered_cosine"] > 0.97


def test_a_scaled_gemm_and_an_input_that_is_also_an_output_stay_right(project):
    text = """g (float[1,8] x) => (float[1,8] y, float[1,8] x) {
        a = MatMul(x, w)  b = Gemm<alpha=0.5, beta=4.0>(a, w, bias)  y = MatMul(b, w) }"""
    tensor_project(project, model(text, w=normal(8, 8), bias=normal(8)), (1, 8))
    assert project.run("--only", "*/onnxruntime/*")["variants"][0]["accuracy"]["cosine"] > 0.999


def test_a_model_with_nothing_to_quantize_is_not_shown_as_int8(project):
    tensor_project(project, model("g (float[1,8] x) => (float[1,8] y) { y = Tanh(x) }"), (1, 8))
    assert project.run(status=1).statuses == ["failed"] * 2


def test_a_collapsed_model_fails_its_gate_and_replaces_no_good_model(project):
    def network(spread):
        scales = np.array([spread] + [1] * 7).reshape(8, 1, 1, 1)
        text = "g (float[1,8,6,6] x) => (float[1,8,6,6] y) { a = Conv(x, up)  b = Relu(a)  y = Conv(b, down) }"
        return model(text, up=normal(8, 8, 1, 1) * scales, down=normal(8, 8, 1, 1, seed=1) / scales.reshape(1, 8, 1, 1))

    tensor_project(project, network(1), (1, 8, 6, 6), quantize="minmax")
    good = {each["model"]["path"]: (project / each["model"]["path"]).read_bytes() for each in project.run()["variants"]}
    project.write("net.onnx", network(1e4))
    answer = project.run(status=3)
    assert answer.statuses == ["gate_failed"] * 2
    assert [(each["latency_ms"], each["model"]["path"]) for each in answer["variants"]] == [(None, None)] * 2
    unchecked = project / project.build()["variants"][0]["model"]["path"]
    assert unchecked.exists()
    project.run(status=3)
    assert not unchecked.exists()
    assert {path: (project / path).read_bytes() for path in good} == good


def test_a_detectors_scores_survive_by_default_and_fail_the_gate_when_they_do_not(project):
    detector = model(
        """g (float[1,8,6,6] x) => (float[1,14,6,6] y) {
            a = Conv(x, boxes, centre)  b = Conv(x, classes)  c = Sigmoid(b)  y = Concat<axis=1>(a, c) }""",
        boxes=normal(4, 8, 1, 1) * 30,
        centre=[320.0] * 4,
        classes=normal(10, 8, 1, 1, seed=1),
    )
    tensor_project(project, detector, (1, 8, 6, 6))
    assert project.run().statuses == ["ok", "ok"]
    (variant,) = project.run("--set", "quantize=minmax", "--only", "*/onnxruntime/*", status=3)["variants"]
    assert variant["accuracy"]["cosine"] > 0.999
    assert "channels 4 to 13 of 14" in variant["error"]


def test_an_output_rounded_to_a_constant_fails(project):
    offset = model(
        "g (float[1,8,6,6] x) => (float[1,8,6,6] y) { y = Conv(x, w, b) }", w=normal(8, 8, 1, 1), b=[200.0] * 8
    )
    tensor_project(project, offset, (1, 8, 6, 6), calibration="outliers", evaluation="tensors", quantize="minmax")
    zoo.write_tensors(project, (1, 8, 6, 6), "outliers", scale=1000)
    answer = project.run(status=3)
    assert answer.statuses == ["gate_failed"] * 2
    assert all(each["accuracy"]["cosine"] > 0.99 and "centered" in each["error"] for each in answer["variants"])


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user on x86")
def test_int8_does_not_saturate_on_a_cpu_without_vnni(project):
    bright = model("g (float[1,64,4,4] x) => (float[1,16,4,4] y) { y = Conv(x, w) }", w=np.ones((16, 64, 1, 1)))
    tensor_project(project, bright, (1, 64, 4, 4), runtimes={"onnxruntime": {"precision": "int8"}})
    project.write("tensors/ones.npy", np.full((1, 64, 4, 4), 4.0))
    path = project / project.build("--set", "evaluation=tensors")["variants"][0]["model"]["path"]
    code = """if True:
        import sys, numpy, onnxruntime
        from edgepipe.runner.adapter import Setup
        from edgepipe.runtimes.onnxruntime.adapter import OnnxRuntimeAdapter
        x = {"x": numpy.full((1, 64, 4, 4), 4, "float32")}
        setup = Setup(sys.argv[1], ["x"], ["y"], "cpu", "int8", 1, {"optimization": "all", "session": {}})
        print(onnxruntime.InferenceSession(sys.argv[1]).run(None, x)[0].mean())
        print(OnnxRuntimeAdapter(setup).bind(x)()[0].mean())
    """
    printed = subprocess.check_output(["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", code, path])
    stock, ours = map(float, printed.split())
    assert stock < 200
    assert ours == pytest.approx(256, abs=3)
    settings = json.loads(path.with_name("options.json").read_text())["settings"]
    assert settings["session_on_x86_without_vnni"]["session.x64quantprecision"] == "1"


def test_the_reported_cosine_is_that_of_the_published_file(project):
    tensor_project(project, zoo.dense(), (1, 16), evaluation="tensors", runtimes={"onnxruntime": {"precision": "int8"}})
    (variant,) = project.run()["variants"]
    path, options = project / variant["model"]["path"], onnxruntime.SessionOptions()
    for entry in json.loads(path.with_name("options.json").read_text())["settings"]["session"].items():
        options.add_session_config_entry(*entry)
    session, cosines = onnxruntime.InferenceSession(path, options), []
    for x in map(np.load, (project / "tensors").iterdir()):
        got, expected = session.run(None, {"x": x})[0], x @ normal(16, 8)
        cosines.append(np.vdot(got, expected) / np.linalg.norm(got) / np.linalg.norm(expected))
    assert variant["accuracy"]["cosine"] == pytest.approx(np.mean(cosines), abs=1e-6)


def test_a_real_face_detector_passes(project, test_data):
    project.manifest(
        model=str(test_data / "models/ultraface/version-slim-320_without_postprocessing.onnx"),
        preprocess={"mean": 127, "std": 128},
        calibration=str(test_data / "photos/calibration"),
        evaluation=str(test_data / "photos/evaluation"),
        runtimes=zoo.ALL_FOUR,
    )
    assert project.run().statuses == ["ok"] * 4


def test_mnns_converter_arguments_shrink_the_weights_alone(project):
    project.write("net.onnx", zoo.cnn(width=128))
    loose = {"runtime": "mnn", "gates": {"min_cosine": 0.999}}
    runtimes = {"mnn": {}, "half": loose | {"convert": {"args": ["--fp16"]}}}
    runtimes["bytes"] = loose | {"convert": {"args": ["--weightQuantBits", "8"]}}
    project.manifest(model="net.onnx", runtimes=runtimes)
    answer = project.run()
    full, half, quarter = (each["model"]["bytes"] for each in answer["variants"])
    assert answer.statuses == ["ok"] * 3
    assert (half / full, quarter / full) == pytest.approx((0.5, 0.25), abs=0.03)
