"""Each tensor of a model with several inputs and outputs gets its own data, name and layout."""

import json

import numpy as np
import pytest
import zoo
from PIL import Image
from zoo import model, normal


def published(project, variant, file):
    return json.loads((project / variant["model"]["path"]).with_name(file).read_text())


def test_an_inputs_own_preprocessing_feeds_calibration_the_reference_and_the_device(project):
    text = """g (float[1,3,8,10] z, float[1,3,4,6] a) => (float[1,3,8,10] p, float[1,3,4,6] q) {
        p = Conv(z, same)  q = Conv(a, same) }"""
    project.write("net.onnx", model(text, same=np.eye(3).reshape(3, 3, 1, 1)))
    project.write("val/red.png", Image.new("RGB", (20, 10), (255, 0, 0)))
    project.write("val/darker.png", Image.new("RGB", (20, 10), (205, 0, 0)))
    mean = "def {0}(outputs, labels, transforms):\n    return sum(each['{0}'][0, 2].mean() for each in outputs) / 2\n"
    project.write("m.py", mean.format("p") + mean.format("q"))
    inputs = {
        "a": {"preprocess": {"color": "bgr", "mean": 55, "std": 2}},
        "z": {"preprocess": {"mean": 100, "std": 50}},
    }
    project.manifest(
        model={"source": "net.onnx", "inputs": inputs},
        calibration="val",
        evaluation="val",
        quantize="minmax",
        metrics={name: f"m.py:{name}" for name in "pq"},
        runtimes={"onnxruntime": {"precision": "int8"}},
    )
    answer = project.run()
    (variant,) = answer["variants"]
    ranges = published(project, variant, "recipe.json")["ranges"]
    assert (ranges["z"], ranges["a"]) == (pytest.approx([-2, 3.1]), pytest.approx([-27.5, 100]))
    for scores in ("reference", "metrics"):
        assert variant["accuracy"][scores] == pytest.approx({"p": -2, "q": 87.5}, rel=0.01)
    assert "z: 10x8 rgb, values from -2 to 3.1" in answer.stderr
    assert "a: 6x4 bgr, values from -27.5 to 100" in answer.stderr


@pytest.mark.network
@pytest.mark.long
def test_tensors_of_one_shape_are_never_mixed_up_in_float_or_int8(equipped):
    """No name is in its sorted place, and three are the same once they are made identifiers."""
    text = """g (float[1,4,5,7] z, float[1,4,5,7] a, float[1,4,10,14] m)
        => (float[1,6,5,7] p, float[1,6,5,7] q, float[1,6,5,7] r) {
        p = Conv(z, first)  q = Conv(a, second)  half = MaxPool<kernel_shape=[2,2], strides=[2,2]>(m)
        both = Concat<axis=1>(half, z)  r = Conv(both, third) }"""
    weights = {"first": normal(6, 4, 1, 1), "second": normal(6, 4, 1, 1, seed=1) / 30, "third": normal(6, 8, 1, 1)}
    outputs = {"p": "a_b", "q": "a/b", "r": "a,b"}
    equipped.write("net.onnx", zoo.renamed(model(text, **weights), outputs))
    (equipped / "val").mkdir()
    for seed in range(10):
        arrays = {"a": normal(4, 5, 7, seed=seed + 10) * 30, "m": normal(4, 10, 14, seed=seed + 20)}
        np.savez(equipped / f"val/{seed}.npz", **arrays, z=normal(4, 5, 7, seed=seed))
    runtimes = {name: {"precision": ["fp32", "int8"]} for name in ("onnxruntime", "mnn", "ncnn", "litert")}
    equipped.manifest(model="net.onnx", calibration="val", evaluation="val", quantize="minmax", runtimes=runtimes)
    answer = equipped.run()
    assert answer.statuses == ["ok"] * 8
    for variant in answer["variants"]:
        errors = {name: each["error"] for name, each in variant["accuracy"]["outputs"].items()}
        assert (list(errors), max(errors.values()) < 0.05) == (list(outputs.values()), True), variant["id"]
    for litert in answer["variants"][-2:]:
        options = published(equipped, litert, "options.json")
        shapes = [{each["stands_for"]: each["shape"] for each in options[side]} for side in ("inputs", "outputs")]
        assert shapes[0] == {"z": [1, 5, 7, 4], "a": [1, 5, 7, 4], "m": [1, 10, 14, 4]}
        assert shapes[1] == {name: [1, 5, 7, 6] for name in outputs.values()}
