"""A context binary is opaque, so the compiler notes the multiply-accumulates in the file that wraps it."""

import json
from pathlib import Path

import onnx

MACS = "edgepipe.macs"


def count_macs(trace: Path, model: Path) -> tuple[float, float] | None:
    noted = {each.key: each.value for each in onnx.load(model, format="protobuf").metadata_props}
    quantized, total = json.loads(noted[MACS])
    return quantized, total
