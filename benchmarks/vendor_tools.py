"""The peer of vendors.py: one vendor's tool each time, as its guide has it. The photos are in ../photos."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image


def _samples() -> list[Any]:
    photos = (Image.open(path).resize((299, 299), Image.Resampling.BILINEAR) for path in Path("../photos").iterdir())
    return [np.asarray(photo, np.float32)[None] / 127.5 - 1 for photo in photos]


def _onnxruntime() -> None:
    from types import SimpleNamespace

    from onnxruntime.quantization import QuantType, quantize_static

    feeds = ({"input": each.transpose(0, 3, 1, 2).copy()} for each in _samples())
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantize_static("model.onnx", "int8.onnx", reader, per_channel=True, activation_type=QuantType.QUInt8)


def _mnn_convert() -> None:
    import _tools  # the wheel's commands around it would send usage logs

    _tools.mnnconvert(["convert", "-f", "ONNX", "--modelFile", "model.onnx", "--MNNModel", "float.mnn"])


def _mnn_quantize() -> None:
    import _tools

    settings = {"format": "RGB", "mean": [127.5] * 3, "normal": [1 / 127.5] * 3, "width": 299, "height": 299}
    Path("mnn.json").write_text(json.dumps(settings | {"path": "../photos/", "used_image_num": 100}))
    _tools.mnnquant(["quantize", "float.mnn", "int8.mnn", "mnn.json"])


def _pad() -> None:
    """LiteRT's quantizer fails on what onnx2tf makes of a padded average pool."""
    import onnx

    model = onnx.load("model.onnx")
    for position, node in reversed(list(enumerate(model.graph.node))):
        pads: Any = next((each.ints for each in node.attribute if each.name == "pads"), [])
        if node.op_type == "AveragePool" and any(pads):
            name, widths = f"padded_{position}", np.array([0, 0, *pads[:2], 0, 0, *pads[2:]])
            model.graph.initializer.append(onnx.numpy_helper.from_array(widths, f"{name}_widths"))
            pad = onnx.helper.make_node("Pad", [node.input[0], f"{name}_widths"], [name], name)
            node.input[0], pads[:] = name, [0] * 4
            model.graph.node.insert(position, pad)
    onnx.save(model, "padded.onnx")


def _litert() -> None:
    import os

    from litert_quantizer import quantizer, recipe

    tool = quantizer.Quantizer("padded_float32.tflite", recipe.static_wi8_ai8())
    ranges = tool.calibrate({"serving_default": [{"input": each} for each in _samples()]}, num_threads=os.cpu_count())
    tool.quantize(ranges).export_model("int8.tflite")


if __name__ == "__main__":
    stages = {"onnxruntime": _onnxruntime, "mnn-convert": _mnn_convert, "mnn-quantize": _mnn_quantize}
    (stages | {"pad": _pad, "litert": _litert})[sys.argv[1]]()
