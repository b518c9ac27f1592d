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
