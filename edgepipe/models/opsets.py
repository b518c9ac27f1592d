"""Brings a model into the range of opsets that every runtime here reads."""

import onnx

from edgepipe.errors import InputError
from edgepipe.models.graph import opset_of

OLDEST = 13  # the first with per-channel quantization
NEWEST = 21
_IR_VERSION = 10  # that of opset 21; the onnx package stamps newer ones than runtimes accept


def pin_opset(name: str, model: onnx.ModelProto) -> onnx.ModelProto:
    """Within the range a model keeps its opset, since converting is not free of risk."""
    opset = opset_of(model)
    model.ir_version = _IR_VERSION
    if OLDEST <= opset <= NEWEST:
        return model
    if opset == 0:
        model.opset_import.add(domain="", version=OLDEST)
        return model
    try:
        return onnx.version_converter.convert_version(model, OLDEST if opset < OLDEST else NEWEST)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        if opset > NEWEST:
            return model  # it may use an operator that has no older form; the runtimes will say if they lack it
        raise InputError(
            f"{name} has opset {opset}, and cannot be upgraded ({error}); export it with opset 17"
        ) from None


def lower_ir_version(model: onnx.ModelProto) -> None:
    """To its opset's own, since a device's older runtime refuses a newer one even where it has every operator."""
    if (opset := opset_of(model)) <= NEWEST:
        model.ir_version = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
