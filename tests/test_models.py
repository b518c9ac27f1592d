"""ONNX files as exporters write them. Each must pass the gates on both runtimes."""

import numpy as np
import onnx
import onnxruntime
import pytest
import zoo
from zoo import ODD_MODELS, model, normal

from edgepipe.errors import InputError
from edgepipe.models.training import require_inference_mode


@pytest.mark.parametrize("name", ODD_MODELS)
def test_the_smallest_manifest_runs_it(project, name):
    project.write("net.onnx", ODD_MODELS[name])
    project.manifest(model={"source": "net.onnx"}, runtimes=zoo.BOTH)
    answer = project.run()
    assert answer.statuses == ["ok", "ok"]
    assert {each["accuracy"]["data"] for each in answer["variants"]} == {"random"}


def outputs_of(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


@pytest.mark.parametrize("name", ["old softmax", "weights as inputs"])
def test_an_upgraded_model_computes_what_the_original_did(project, name):
    project.write("net.onnx", ODD_MODELS[name])
    project.manifest(model="net.onnx", runtimes=["onnxruntime"])
    path = project.build()["variants"][0]["model"]["path"]
    x = normal(*(dim.dim_value for dim in ODD_MODELS[name].graph.input[0].type.tensor_type.shape.dim))
    np.testing.assert_allclose(outputs_of(project / path, x=x), outputs_of(project / "net.onnx", x=x), rtol=1e-5)


def test_what_a_converter_would_trip_on_is_gone_from_the_model(project):
    text = """g (float[1,40,4] x, float[1,1,40] scores, bool training, float[1] gain)
        => (float[1,40,4] y, float[1,40,4] z, float[1,40,4] w, int64[?,3] kept) {
        y = If(training) <then_branch = t () => (float[1,40,4] a) { a = RandomNormalLike(x) },
                          else_branch = e () => (float[1,40,4] b) { b = Mul(x, gain) }>
        d = Dropout(x, half, training)  z = Neg(d)
        s = ReduceSum<keepdims=0>(x)  c = Greater(s, half)
        w = If(c) <then_branch = t (float k = {3}) => (float[1,40,4] f) { f = Mul(x, k) },
                   else_branch = e () => (float[1,40,4] h) { h = Neg(x) }>
        sizes = Abs(x)  kept = NonMaxSuppression<center_point_box=1>(sizes, scores, most, overlap) }"""
    source = model(text, half=0.5, most=[40], overlap=[0.1])
    source.ir_version = 10
    project.write("net.onnx", source)
    inputs = {"training": {"value": 0}, "gain": {"value": 1}}
    project.manifest(model={"source": "net.onnx", "inputs": inputs}, runtimes=zoo.BOTH)
    answer = project.run()
    assert answer.statuses == ["ok", "ok"]
    path = project / answer["variants"][0]["model"]["path"]
    sample = {"x": normal(1, 40, 4), "scores": normal(1, 1, 40), "gain": np.float32([2])}
    expected = outputs_of(project / "net.onnx", **sample, training=np.array(False))
    assert 1 < len(expected[-1]) < 30
    for ours, theirs in zip(outputs_of(path, **sample), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert onnx.load(path).ir_version == 8, "that of its opset, which older runtimes read too"


@pytest.mark.parametrize(
    ("switch", "message"),
    [("on", "was saved in training mode, as drop shows"), ("flag", r'chooses at drop by flag, .*"flag": {value: 0}')],
)
def test_a_dropout_that_may_be_on_is_refused(switch, message):
    text = f"g (float[4] x, bool flag) => (float[4] y) {{ [drop] y = Dropout(x, half, {switch}) }}"
    with pytest.raises(InputError, match=message):
        require_inference_mode("net.onnx", model(text, half=0.5, on=True).graph)


def test_open_sizes_are_asked_for_and_then_fixed(project):
    project.write("net.onnx", zoo.cnn("n,3,height,width"))
    project.manifest(model="net.onnx", runtimes=zoo.BOTH)
    assert "shape: [1, 3, HEIGHT, WIDTH]" in project.run(status=2).stderr
    assert "the model fixes it as" in project.run("--set", "model.inputs.image.shape=[1,8,8,3]", status=2).stderr
    assert project.run("--set", "model.inputs.image.shape=[1,3,8,12]").statuses == ["ok", "ok"]


def test_a_size_frozen_inside_the_graph_fails_instead_of_giving_numbers(project):
    frozen = model("g (float[1,3,h,w] x) => (float[1,48] y) { y = Reshape(x, size) }", size=[1, 48])
    project.write("net.onnx", frozen)
    project.manifest(model={"source": "net.onnx", "inputs": {"x": {"shape": [1, 3, 5, 5]}}}, runtimes=zoo.BOTH)
    answer = project.run(status=1)
    assert [(each["status"], each["latency_ms"]) for each in answer["variants"]] == [("failed", None)] * 2
    assert all("Reshape" in each["error"] for each in answer["variants"])


def test_external_weights_are_part_of_the_model(project):
    def save(seed):
        (project / "any name.bin").unlink(missing_ok=True)
        onnx.save(
            zoo.dense(seed), project / "net.onnx", save_as_external_data=True, location="any name.bin", size_threshold=0
        )
        return (project / "net.onnx").read_bytes()

    project.manifest(model="net.onnx", runtimes=zoo.BOTH)
    first = save(1)
    assert project.run().statuses == ["ok", "ok"]
    assert save(2) == first
    x, path = normal(1, 16), project.run()["variants"][0]["model"]["path"]
    np.testing.assert_allclose(outputs_of(project / path, x=x)[0], x @ normal(16, 8, seed=2), atol=1e-5)
    (project / "any name.bin").unlink()
    assert "any name.bin" in project.run(status=2).stderr


def test_naming_an_inner_tensor_cuts_the_graph(project):
    project.write("net.onnx", zoo.cnn())
    project.manifest(model={"source": "net.onnx", "outputs": ["d"]}, runtimes=zoo.BOTH)
    assert [list(each["accuracy"]["outputs"]) for each in project.run()["variants"]] == [["d"], ["d"]]
    assert 'did you mean "logits"' in project.run("--set", "model.outputs=logit", status=2).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
        (zoo.cnn().SerializeToString()[:3000], "cut short"),
        (model("g (float[4] x) => (uint8[4] y) { y = QuantizeLinear(x, s) }", s=0.1), "already quantized"),
        (model("g (float[4] x) => (float[4] y) { y = Nonsense(x) }"), "Nonsense"),
        (
            model(
                "g (float[2,1] x) => (float[2,1] y) { y, m, v = BatchNormalization<training_mode=1>(x, k, k, k, k) }",
                k=[1.0],
            ),
            "training mode",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_gets_its_cause(project, content, message):
    project.write("net.onnx", content)
    project.manifest(model="net.onnx", runtimes=zoo.BOTH)
    assert message in project.run(status=2).stderr


def test_a_converter_that_fails_stops_only_its_own_variant(project):
    project.write("net.onnx", model("g (float[1,4,4] x) => (float[1,4,4] y) { y = Hardmax(x) }"))
    project.manifest(model="net.onnx", runtimes=zoo.BOTH)
    answer = project.run(status=1)
    assert answer.statuses == ["ok", "failed"]
    assert "Hardmax" in answer["variants"][1]["error"]


def test_a_layer_that_fails_on_an_empty_tensor_is_named_with_a_remedy(project):
    text = """g (float[1,40,4] boxes, float[1,1,40] scores) => (float[?,4] y) {
        kept = NonMaxSuppression(boxes, scores, most, overlap, unreached)  places = Cast<to=1>(kept)
        found = GatherND(scores, kept)  column = Unsqueeze(found, last)  y = Concat<axis=1>(places, column) }"""
    project.write("net.onnx", model(text, most=[10], overlap=[0.5], unreached=[2.0], last=[1]))
    project.manifest(model="net.onnx", runtimes=["mnn"])
    error = project.run(status=1)["variants"][0]["error"]
    assert "cannot run it. Where the log names a layer, end the model before it" in error
    assert "Compute Shape Error for y" in error
