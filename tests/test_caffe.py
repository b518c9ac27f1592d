"""Our importer beside two independent readers: OpenCV's, and MNN's own."""

import struct
import subprocess
import sys

import cv2
import MNN
import numpy as np
import onnxruntime
import pytest
import zoo
from hypothesis import given
from hypothesis import strategies as st

from edgepipe.errors import InputError
from edgepipe.models.caffe.prototxt import Block, parse

INPUT = 'input: "data" input_dim: 10 input_dim: 4 input_dim: 11 input_dim: 14\n'
V1_TYPES = {"CONVOLUTION": 4, "INNER_PRODUCT": 14}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    if isinstance(content, int):
        return varint(number << 3) + varint(content)
    content = content.encode() if isinstance(content, str) else content
    return varint(number << 3 | 2) + varint(len(content)) + content


def blob(shape, seed, v1=False):
    """A negative size stands for values that must be positive."""
    values = zoo.normal(*np.abs(shape), seed=seed) / np.sqrt(np.prod(shape[1:]))
    values = np.abs(values) + 0.5 if min(shape) < 0 else values
    if v1:
        sizes = b"".join(field(number, size) for number, size in enumerate([1, 1, 1, *shape][-4:], 1))
    else:
        sizes = field(7, field(1, b"".join(varint(abs(size)) for size in shape)))
    return sizes + field(5, struct.pack(f"<{values.size}f", *values.flat))


class Net:
    """Writes a prototxt and its caffemodel, with seeded weights."""

    def __init__(self, header=INPUT, v1=False):
        self.text, self.weights, self._v1, self._last = header, b"", v1, "data"

    def add(self, name, kind, settings="", *shapes, bottom=None, top=None, deployed=True):
        bottoms, tops = (bottom or self._last).split(), (top or name).split()
        links = "".join(f' {side}: "{each}"' for side, names in (("bottom", bottoms), ("top", tops)) for each in names)
        if deployed:
            key, stated = ("layers", kind) if self._v1 else ("layer", f'"{kind}"')
            self.text += f'{key} {{ name: "{name}" type: {stated}{links} {settings} }}\n'
            self._last = tops[0]
        numbers = (2, 4, 5, 2, 3, 6) if self._v1 else (100, 1, 2, 3, 4, 7)
        blobs = [blob(shape, len(self.weights) + position, self._v1) for position, shape in enumerate(shapes)]
        parts = ([name], [V1_TYPES.get(kind, 18) if self._v1 else kind], bottoms, tops, blobs)
        saved = b"".join(field(number, each) for number, part in zip(numbers[1:], parts, strict=True) for each in part)
        self.weights += field(numbers[0], saved)
        return self

    def conv(self, name, inputs, outputs, size=1, more="", group=1, **links):
        settings = f"convolution_param {{ num_output: {outputs} kernel_size: {size} group: {group} {more} }}"
        shapes = [(outputs, inputs // group, size, size)] + [(outputs,)] * ("bias_term: false" not in more)
        return self.add(name, "CONVOLUTION" if self._v1 else "Convolution", settings, *shapes, **links)

    def norm(self, name, channels, top):
        self.add(f"bn_{name}", "BatchNorm", "batch_norm_param { eps: 0.01 }", (channels,), (-channels,), (-1,), top=top)
        return self.add(f"scale_{name}", "Scale", "scale_param { bias_term: true }", (channels,), (channels,), top=top)

    def pool(self, name, settings, **links):
        return self.add(name, "POOLING" if self._v1 else "Pooling", f"pooling_param {{ {settings} }}", **links)

    def dense(self, name, inputs, outputs, **links):
        kind, settings = (
            "INNER_PRODUCT" if self._v1 else "InnerProduct",
            f"inner_product_param {{ num_output: {outputs} }}",
        )
        return self.add(name, kind, settings, (outputs, inputs), (outputs,), **links)

    def write(self, project, runtimes=zoo.BOTH, **model):
        project.write("net.prototxt", self.text)
        project.write("net.caffemodel", self.weights)
        project.manifest(model={"source": "net.prototxt", **model}, runtimes=runtimes)


def alexnet_v1():
    net = Net(v1=True).conv("conv1", 4, 8, 3, "pad: 1 weight_filler { type: 'xavier' }", group=2)
    net.add("relu1", "RELU", "blobs_lr: 1", top="conv1").add("norm1", "LRN", "lrn_param { local_size: 3 alpha: 0.5 }")
    net.pool("pool1", "pool: MAX kernel_size: 3 stride: 2").dense("fc6", 8 * 5 * 7, 12)
    net.add("drop6", "DROPOUT", "dropout_param { dropout_ratio: 0.5 }", top="fc6")
    return net.dense("fc8", 12, 5).add("prob", "SOFTMAX")


def googlenet():
    net = (
        Net('input: "data" input_shape { dim: [1, 4, 11, 14] }\n')
        .conv("a/1x1", 4, 3)
        .conv("a/5x5", 4, 5, 5, "pad: 2", bottom="data")
    )
    net.pool("a/pool", "kernel_size: 3 stride: 1 pad: 1", bottom="data").add(
        "a/out", "Concat", bottom="a/1x1 a/5x5 a/pool"
    )
    net.dense("loss1/fc", 12 * 11 * 14, 2, deployed=False).add(
        "loss1", "SoftmaxWithLoss", bottom="loss1/fc label", deployed=False
    )
    net.pool("pool5", "pool: AVE kernel_size: 5 stride: 3").dense("loss3/classifier", 12 * 3 * 4, 6)
    return net.add("loss3", "SoftmaxWithLoss", bottom="loss3/classifier label", deployed=False).add("prob", "Softmax")


def resnet_mobilenet():
    net = Net(
        'layer { name: "data" type: "Input" top: "data" input_param { shape: { dim: 1 dim: 4 dim: 11 dim: 14 } } }\n'
    )
    net.conv("conv1", 4, 8, 3, "stride: 2 pad: 1 bias_term: false").norm("1", 8, "conv1").add(
        "relu1", "ReLU", top="conv1"
    )
    net.conv("dw", 8, 8, 3, "pad: 2 dilation: 2 engine: CAFFE", group=8).norm("dw", 8, "dw")
    net.add("res", "Eltwise", bottom="conv1 dw").add("relu2", "ReLU", top="res")
    return net.pool("pool", "pool: AVE global_pooling: true").conv("fc", 8, 5)


def pools():
    net = Net()
    for kind in ("MAX", "AVE"):
        for size, stride, pad in ((2, 2, 0), (3, 2, 1), (2, 2, 1), (3, 3, 1), (3, 1, 1)):
            settings = f"pool: {kind} kernel_size: {size} stride: {stride} pad: {pad}"
            net.pool(f"{kind}{size}{stride}{pad}", settings, bottom="data")
    return net.pool("oblong", "kernel_h: 2 kernel_w: 5 stride_h: 1 stride_w: 3 pad_h: 0 pad_w: 2", bottom="data")


def odds_and_ends():
    net = Net().add("prelu", "PReLU", "", (4,)).add("leaky", "ReLU", "relu_param { negative_slope: 0.2 }")
    net.add("slice", "Slice", "slice_param { slice_point: 2 }", top="left right")
    net.add("sum", "Eltwise", "eltwise_param { coeff: 2 coeff: -0.5 }", bottom="left right")
    net.add("max", "Eltwise", "eltwise_param { operation: MAX }", bottom="sum left").add("tanh", "TanH")
    net.add("up", "Deconvolution", "convolution_param { num_output: 3 kernel_size: 4 stride: 2 }", (2, 3, 4, 4), (3,))
    net.add("crop", "Crop", "crop_param { offset: 2 offset: 3 }", bottom="up data").add("sigmoid", "Sigmoid")
    net.add("power", "Power", "power_param { power: 2 scale: 3 shift: -1 }")
    net.add("relu6", "ReLU6", top="capped").add("both", "Eltwise", bottom="capped power").add("elu", "ELU").add(
        "split", "Split", top="one two"
    )
    net.add("abs", "AbsVal").add("product", "Eltwise", "eltwise_param { operation: PROD }", bottom="abs two")
    net.add("permute", "Permute", "permute_param { order: 0 order: 2 order: 3 order: 1 }").add("flat", "Flatten")
    net.add("rows", "Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 3 } }")
    return net.add("prob", "Softmax", "softmax_param { axis: 2 }")


def assert_like_opencv(project, prototxt, caffemodel):
    answer = project.run()
    assert answer.statuses == ["ok", "ok"]
    session = onnxruntime.InferenceSession(project / answer["variants"][0]["model"]["path"])
    (data,), names = session.get_inputs(), [output.name for output in session.get_outputs()]
    x, reader = zoo.normal(*data.shape), cv2.dnn.readNetFromCaffe(str(prototxt), str(caffemodel))
    reader.setInput(x)
    theirs = reader.forward(reader.getUnconnectedOutLayersNames())
    for name, ours, expected in zip(names, session.run(None, {data.name: x}), theirs, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4, err_msg=name)
    return session, x


@pytest.mark.parametrize("make", [alexnet_v1, googlenet, resnet_mobilenet, pools, odds_and_ends])
def test_generated_nets_agree_with_opencv(project, make):
    make().write(project)
    assert_like_opencv(project, project / "net.prototxt", project / "net.caffemodel")


@pytest.mark.parametrize(
    ("name", "shape"), [("mtcnn/det1", [1, 3, 37, 41]), ("mtcnn/det3", None), ("ultraface/slim-320", None)]
)
def test_real_nets_agree_with_opencv_and_mnn(project, test_data, name, shape):
    prototxt, caffemodel = (test_data / "models" / f"{name}.{suffix}" for suffix in ("prototxt", "caffemodel"))
    inputs = {"data": {"shape": shape}} if shape else {}
    project.manifest(model={"source": str(prototxt), "inputs": inputs}, runtimes=zoo.BOTH)
    session, x = assert_like_opencv(project, prototxt, caffemodel)

    files = ["--modelFile", caffemodel, "--prototxt", prototxt, "--MNNModel", "net.mnn"]
    subprocess.run(
        [sys.executable, "-m", "edgepipe.runtimes.mnn.converter", "-f", "CAFFE", *files], cwd=project.folder, check=True
    )
    names = [output.name for output in session.get_outputs()]
    module = MNN.nn.load_module_from_file(str(project / "net.mnn"), [session.get_inputs()[0].name], names)
    theirs = module.forward([MNN.expr.convert(MNN.expr.const(x, x.shape, MNN.expr.NCHW), MNN.expr.NC4HW4)])
    for ours, packed in zip(session.run(None, {session.get_inputs()[0].name: x}), theirs, strict=True):
        plain = MNN.expr.convert(packed, MNN.expr.NCHW)
        np.testing.assert_allclose(ours.squeeze(), plain.read().squeeze(), atol=1e-3)


def test_a_training_prototxt_is_taken_as_it_is_and_can_be_cut_and_quantized(project):
    data = """layer { name: "d" type: "Data" top: "data" top: "label" include { phase: %s }
              transform_param { crop_size: %d mean_value: 104 } data_param { source: "lmdb" } }\n"""
    net = (
        Net(data % ("TRAIN", 20) + data % ("TEST", 8))
        .conv("conv", 3, 8, 3)
        .add("relu", "ReLU", top="conv")
        .dense("fc", 288, 4)
    )
    net.add("accuracy", "Accuracy", "include { phase: TEST }", bottom="fc label").add(
        "loss", "SoftmaxWithLoss", bottom="fc label"
    )
    net.write(project, zoo.BOTH_INT8)
    zoo.write_photos(project)
    answer = project.run("--set", "calibration=photos")
    assert [list(each["accuracy"]["outputs"]) for each in answer["variants"]] == [["fc"], ["fc"]]
    assert "does not apply mean_value" in answer.stderr
    cut = project.build("--set", "model.outputs=conv", "--set", "runtimes=[onnxruntime]")["variants"][0]["model"][
        "path"
    ]
    (activations,) = onnxruntime.InferenceSession(project / cut).run(None, {"data": zoo.normal(1, 3, 8, 8)})
    assert (activations.shape, activations.min()) == ((1, 8, 6, 6), 0)


def test_layers_follow_the_nets_own_state(project):
    net = Net(INPUT + 'state { stage: "deploy" level: 1 }').conv("conv", 4, 3)
    net.add("relu", "ReLU", 'include { stage: "deploy" min_level: 1 } relu_param { negative_slope: 1e-1f }', top="conv")
    net.add("tanh", "TanH", 'include { not_stage: "deploy" }', top="conv").write(project)
    assert project.cli("inspect", "net.prototxt", "--json")["operators"] == {"Conv": 1, "LeakyRelu": 1}


def test_a_second_input_is_not_silently_taken_for_labels(project):
    net = Net('layer { name: "d" type: "HDF5Data" top: "data" top: "extra" top: "label" }').conv("a", 2, 3)
    net.conv("b", 2, 3, bottom="extra").add("sum", "Eltwise", bottom="a b").write(project)
    assert 'layer "b" reads extra' in project.cli("init", "net.prototxt", "--shape", "data=1,2,5,6", status=2).stderr
    path = project.cli("init", "net.prototxt", "--shape", "data=1,2,5,6", "--shape", "extra=1,2,5,6", "--json")[
        "manifest"
    ]
    assert project.cli("build", path, "--json").statuses == ["unchecked"] * 2


def test_init_takes_a_prototxt_and_weights_of_another_name(project):
    project.write("deploy.prototxt", b"\xef\xbb\xbf" + googlenet().text.replace("\n", " # note\r\n").encode())
    project.write("iter_9.caffemodel", googlenet().weights)
    assert "set `model.weights`" in project.cli("inspect", "deploy.prototxt", status=2).stderr
    path = project.cli("init", "deploy.prototxt", "--weights", "iter_9.caffemodel", "--json")["manifest"]
    assert project.cli("build", path, "--json").statuses == ["unchecked"] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Eltwise"', '"Eltwize"', 'net.prototxt:9: layer "res": unknown type "Eltwize"; did you mean "Eltwise"?'),
        ("engine: CAFFE", "hole: 2", 'net.prototxt:6: layer "dw": unknown parameter "hole"'),
        ('name: "fc"', 'name: "fc_new"', 'layer "fc_new": the caffemodel has no weights under this name'),
        ('layer { name: "bn_dw"', "#", "has weights for bn_dw, and net.prototxt has no such layer"),
        ("num_output: 5", "num_output: 6", "needs weights of shape [6, 8, 1, 1], and the caffemodel has [5, 8, 1, 1]"),
        ("num_output: 5", "num_output: 5 bias_term: false", "check its bias_term"),
        ('name: "dw"', 'name: "conv1"', "needs weights of shape"),
        ('name: "scale_dw"', 'name: "scale_1"', "another layer has this name"),
        ("pool: AVE", "pool: STOCHASTIC", "net.prototxt:11: pool cannot be STOCHASTIC"),
        ("global_pooling: true }", "global_pooling: true", "net.prototxt:11: the file is cut short"),
    ],
)
def test_what_could_change_the_result_is_refused_by_name(project, old, new, message):
    net = resnet_mobilenet()
    net.text = net.text.replace(old, new)
    net.write(project)
    assert message in project.build(status=2).stderr


def test_damaged_weights_are_named(project):
    net = resnet_mobilenet()
    for content, message in (
        (net.weights[:-50], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs"),
    ):
        net.weights = content
        net.write(project)
        assert message in project.build(status=2).stderr


@pytest.mark.long
def test_files_from_windows_build_the_same_model(project):
    net = resnet_mobilenet()
    net.write(project)
    clean = project.build()["variants"][0]["model"]["sha256"]
    project.write(
        "模型 1/NET.PROTOTXT",
        f"# 网络\n{(project / 'net.prototxt').read_text()}".replace("\n", "\r\n").encode("utf-16"),
    )
    project.write("模型 1/NET.CaffeModel", (project / "net.caffemodel").read_bytes())
    assert project.build("--set", "model=模型 1/NET.PROTOTXT")["variants"][0]["model"]["sha256"] == clean


def test_a_solver_is_told_from_a_network(project):
    project.write("solver.prototxt", 'net: "train_val.prototxt"\nbase_lr: 0.01')
    assert (
        "a solver's settings; it trains train_val.prototxt"
        in project.cli("inspect", "solver.prototxt", status=2).stderr
    )


words = st.text("ab1 #{}<>[]:,;\"'\\é", max_size=5)
fields = st.recursive(
    words, lambda inner: st.dictionaries(st.sampled_from("abc"), st.lists(inner, min_size=1, max_size=2))
)


@given(fields, st.sampled_from([" ", "\n", ", ", " # a } note\n"]), st.sampled_from(["{}", "<>"]))
def test_what_was_written_is_read_back(tree, gap, brackets):
    def written(value):
        if isinstance(value, str):
            return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return gap.join(f"{key}: {written(each)}" for key in value for each in value[key]).join(brackets)

    def plain(value):
        return (
            value
            if isinstance(value, str)
            else {key: [plain(each) for each, _ in value.fields[key]] for key in value.fields}
        )

    assert plain(parse("f", f"top: {written(tree)}")) == {"top": [tree]}


@given(st.text("ab1:{}<>[]\"'\\# \n,", max_size=30))
def test_any_text_is_parsed_or_gets_a_placed_error(text):
    try:
        assert isinstance(parse("f", text), Block)
    except InputError as error:
        assert str(error).startswith("f:")  # noqa: PT017
