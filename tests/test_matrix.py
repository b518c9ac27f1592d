"""Every source format on every runtime, in float."""

import pytest
import zoo
from project import QUICK
from zoo import model, normal

pytestmark = pytest.mark.network

ALL_FIVE = {"onnxruntime": {}, "mnn": {}, "litert": {}, "ncnn": {}, "armnn": {"backend": "CpuRef"}}


@pytest.fixture
def everywhere(equipped, lab_packages):
    def run(**sections):
        equipped.manifest(runtimes=ALL_FIVE, sdks={"armnn": str(lab_packages / "armnn-20.08")}, **sections)
        return equipped.run()

    return run


def assert_all_five_match(answer):
    found = {each["runtime"]: (each["status"], each["accuracy"]["cosine"] >= 0.9999) for each in answer["variants"]}
    assert found == dict.fromkeys(ALL_FIVE, ("ok", True))


REAL = {
    "mtcnn/det1.prototxt": {"data": {"shape": [1, 3, 37, 45]}},
    "mtcnn/det3.prototxt": {},
    "ultraface/slim-320.prototxt": {},
    "ultraface/version-slim-320_without_postprocessing.onnx": {},
    "ultraface/version-slim-320_without_postprocessing.tflite": {},
    "mlperf-tiny/vww_96_float.tflite": {},
    "arm-ml-examples/mnet.pb": {"input_1": {"shape": [1, 128, 128, 3]}},
}


@pytest.mark.parametrize("file", REAL)
@pytest.mark.long
def test_a_real_model_runs_on_all_five(everywhere, test_data, file):
    source = test_data / "models" / file
    answer = everywhere(
        model={"source": str(source), "inputs": REAL[file]},
        preprocess={"mean": 127.5, "std": 128},
        evaluation={"source": str(test_data / "photos/evaluation"), "count": 2 if "ultraface" in file else 8},
    )
    assert_all_five_match(answer)
    if source.suffix == ".tflite":
        untouched = {each["runtime"] for each in answer["variants"] if each["model"]["bytes"] == source.stat().st_size}
        assert untouched == ({"litert"} if "ultraface" in file else {"litert", "armnn"})
        assert ("converted anew" in " ".join(answer["notes"])) == ("armnn" not in untouched)


RECURRENT = model(
    """g (float[1,7,6] x) => (float[1,4] y, float[7,2,1,8] steps, float[1,1,8] state) {
        t = Transpose<perm=[1,0,2]>(x)  all, last = LSTM<hidden_size=8>(t, w, r, b)
        flat = Reshape(last, row)  y = MatMul(flat, dense)
        steps = LSTM<hidden_size=8, direction="bidirectional">(t, w2, r2)
        each, state = GRU<hidden_size=8, linear_before_reset=1>(t, w3, r3) }""",
    **{name: normal(*shape, seed=len(name)) / 2 for name, shape in (("w", (1, 32, 6)), ("r", (1, 32, 8)))},
    w2=normal(2, 32, 6),
    r2=normal(2, 32, 8) / 2,
    w3=normal(1, 24, 6),
    r3=normal(1, 24, 8) / 2,
    b=normal(1, 64),
    row=[1, 8],
    dense=normal(8, 4),
)
LAYERS = zoo.renamed(
    model(
        """g (float[1,8,6,7] x, float[1,6,6,6] cube, float[1,5,7,3] last)
            => (float[1,8,6,8] y, float[1,8,6,7] a, float[1,6,6,6] square, float[1,5,7,4] moved, float[1,8] scores,
                float[1,8] m, float[1,4] dense, float[1,8,6] summed) {
            a = Conv<group=2, pads=[1,1,1,1]>(x, grouped)  b = PRelu(a, slopes)
            c = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(b)
            d = ConvTranspose<strides=[2,2]>(c, up)  e = HardSigmoid(d)  y = Mul(d, e)
            f = Conv(cube, mix)  g = HardSwish(f)  square = Add(g, cube)
            h = Transpose<perm=[0,3,1,2]>(last)  i = Conv(h, point)  j = Clip(i, zero, six)
            moved = Transpose<perm=[0,2,3,1]>(j)
            k = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(b)
            l = GlobalAveragePool(k)  m = Flatten(l)  scores = Softmax(m)
            dense = Gemm(m, matrix)  summed = ReduceMean<axes=[3], keepdims=0>(a) }""",
        grouped=normal(8, 4, 3, 3) / 3,
        slopes=normal(8, 1, 1),
        up=normal(8, 8, 2, 2),
        mix=normal(6, 6, 1, 1),
        point=normal(4, 3, 1, 1) * 4,
        matrix=normal(8, 4),
        zero=0.0,
        six=6.0,
    ),
    {"x": "in:0", "last": "-输入 1", "y": "/head/out:0", "scores": "out0"},
)


@pytest.mark.parametrize("network", [RECURRENT, LAYERS], ids=["recurrent", "layers"])
def test_a_generated_model_runs_on_all_five(everywhere, equipped, network):
    equipped.write("net.onnx", network)
    assert_all_five_match(everywhere(model="net.onnx"))


def example(project, name, lab_packages, *settings):
    manifest = project.cli("init", "--example", name, "--json")["manifest"]
    settings += (f"sdks.armnn={lab_packages}/armnn-20.08", *(f"runtimes.{each}={{}}" for each in ALL_FIVE))
    settings += ("runtimes.armnn={backend: CpuRef, precision: fp32}",)
    return project.cli("run", manifest, "--json", *QUICK, *(word for each in settings for word in ("--set", each)))


@pytest.mark.long
def test_the_tensorflow_example_runs_on_all_five(equipped, lab_packages):
    answer = example(equipped, "digits_tensorflow", lab_packages)
    assert answer.statuses == ["ok"] * 9
    assert_all_five_match({"variants": [each for each in answer["variants"] if each["precision"] == "fp32"]})


def test_the_caffe_example_runs_on_all_five(equipped, lab_packages):
    assert_all_five_match(
        example(equipped, "digits_caffe_armnn", lab_packages, "devices.board={url: local, target: null}")
    )


def test_a_missing_operator_fails_only_the_runtimes_that_lack_it(equipped, lab_packages):
    text = """g (float[1,8,1] x) => (float[1,8,2] y, float[1,8,1] z) { [spectrum] y = DFT(x)  [size] z = Abs(x) }"""
    equipped.write("net.onnx", model(text))
    equipped.manifest(model="net.onnx", runtimes=ALL_FIVE, sdks={"armnn": str(lab_packages / "armnn-20.08")})
    errors = {each["runtime"]: each["error"] for each in equipped.run(status=1)["variants"]}
    assert errors.pop("onnxruntime") is None
    assert all("DFT" in error and "spectrum" in error for error in errors.values()), errors
    answer = equipped.run("--set", "model.outputs=z", "--only", "*/armnn", "--only", "*/litert", status=1)
    assert answer.statuses == ["ok", "failed"]
    assert 'no ABS operator, for Abs in node "size"; use Arm NN 23.08' in answer["variants"][1]["error"]
