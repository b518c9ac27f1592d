"""Small real models, and data for them."""

import numpy as np
import onnx
from onnx import numpy_helper
from PIL import Image


def model(text, opset=17, **weights):
    """From ONNX's text form."""
    parsed = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {text}')
    for name, value in weights.items():
        array = np.asarray(value)
        parsed.graph.initializer.append(
            numpy_helper.from_array(array.astype(np.float32) if array.dtype.kind == "f" else array, name)
        )
    return parsed


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def dense(seed=0):
    return model("g (float[1,16] x) => (float[1,8] y) { y = MatMul(x, w) }", w=normal(16, 8, seed=seed))


def cnn(shape="1,3,24,32", width=16):
    """Never square, so that swapped axes show."""
    return model(
        f"""g (float[{shape}] image) => (float[?,10] logits) {{
            a = Conv<pads=[1,1,1,1]>(image, w1, b1)
            b = Relu(a)
            c = Conv<pads=[1,1,1,1], strides=[2,2]>(b, w2)
            d = Relu(c)
            e = GlobalAveragePool(d)
            f = Flatten(e)
            logits = Gemm<transB=1>(f, w3, b3)
        }}""",
        w1=normal(width, 3, 3, 3, seed=1) / 5,
        b1=normal(width, seed=2) / 5,
        w2=normal(width, width, 3, 3, seed=3) / width * 2,
        w3=normal(10, width, seed=4),
        b3=normal(10, seed=5) / 5,
    )


def channel_means(shape="1,3,6,8"):
    """Says "red", "green" or "blue"."""
    return model(
        f"g (float[{shape}] image) => (float[1,3] y) {{ y = ReduceMean<axes=[2,3], keepdims=0>(image) }}",
    )


def photo(seed, size=(48, 36)):
    colours = np.random.default_rng(seed).integers(0, 256, (2, 2, 3), np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)


def write_photos(project, folder="photos", count=20, first=0):
    for number in range(first, first + count):
        project.write(f"{folder}/{number}.png", photo(number))


def write_tensors(project, shape, folder="tensors", count=30, scale=1):
    for number in range(count):
        project.write(f"{folder}/{number}.npy", normal(*shape, seed=100 + number) * scale)


BOTH = ["onnxruntime", "mnn"]
BOTH_INT8 = {runtime: {"precision": "int8"} for runtime in BOTH}
ALL_FOUR = {runtime: {"precision": ["fp32", "int8"]} for runtime in BOTH}


def classifier_project(project, **sections):
    project.write("net.onnx", cnn())
    write_photos(project)
    defaults = {
        "model": {"source": "net.onnx", "task": "classification"},
        "preprocess": {"mean": 127.5, "std": 127.5},
        "calibration": "photos",
        "runtimes": ALL_FOUR,
    }
    project.manifest(**defaults | sections)


def renamed(graph_model, names):
    graph = graph_model.graph
    for value in (*graph.input, *graph.output):
        value.name = names.get(value.name, value.name)
    for field in (side for node in graph.node for side in (node.input, node.output)):
        field[:] = [names.get(name, name) for name in field]
    return graph_model


def weights_as_inputs():
    old = model("g (float[1,16] x, float[16,8] w) => (float[1,8] y) { y = MatMul(x, w) }", opset=9, w=normal(16, 8))
    old.ir_version = 3
    return old


def newest():
    return onnx.helper.make_model(dense().graph)


def odd_names():
    three = model("""g (float[1,5] z, float[1,7] a) => (float[1,5] p, float[1,5] q, float[1,7] r) {
        p = Sigmoid(z)  q = Neg(z)  r = Tanh(a) }""")
    return renamed(three, {"z": "in:0", "a": "../输入 1", "p": "/head/out:0", "q": "a/b", "r": "a,b"})


ODD_MODELS = {
    "open batch": cnn("batch,3,24,32"),
    "fixed batch": cnn("4,3,24,32"),
    "weights as inputs": weights_as_inputs(),
    "newest opset": newest(),
    "odd names": odd_names(),
    "old softmax": model("g (float[1,3,4] x) => (float[1,3,4] y) { y = Softmax(x) }", opset=9),
    "integer input": model("g (int64[1,6] ids) => (float[1,6,4] y) { y = Gather(table, ids) }", table=normal(50, 4)),
    "integer output": model("g (float[6,9] x) => (int64[6] y) { y = ArgMax<axis=1, keepdims=0>(x) }"),
    "uint8 input": model("g (uint8[1,5,7,3] x) => (float[1,5,7,3] y) { y = Cast<to=1>(x) }"),
    "channels last": model(
        """g (float[1,5,7,3] x) => (float[1,5,7,5] y) {
            a = Transpose<perm=[0,3,1,2]>(x)  b = Conv(a, w)  y = Transpose<perm=[0,2,3,1]>(b) }""",
        w=normal(5, 3, 1, 1),
    ),
    "packed output": model("g (float[1,3,5,7] x) => (float[1,5,5,7] y) { y = Conv(x, w) }", w=normal(5, 3, 1, 1)),
    "branch": model(
        """g (float[1,6] x) => (float[1,6] y) {
            s = ReduceSum<keepdims=0>(x)  c = Greater(s, zero)
            y = If(c) <then_branch = t () => (float[1,6] a) { a = Tanh(x) },
                       else_branch = e () => (float[1,6] b) { b = Neg(x) }> }""",
        zero=0.0,
    ),
}
