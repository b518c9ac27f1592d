"""The recipe to QDQ ONNX, through ONNX Runtime's own quantizer."""

import numpy as np
from onnxruntime.quantization import CalibrationMethod, QuantType, quantize_static
from onnxruntime.quantization.calibrate import TensorsData, save_tensors_data

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
from edgepipe.quantize.recipe import read_recipe

# Those with an int8 kernel. Around any other, a quantize and a dequantize cost accuracy and gain nothing.
_OPERATORS = [
    *("Conv", "Gemm", "MatMul", "ConvTranspose", "Add", "Mul", "Relu", "Clip", "LeakyRelu", "Sigmoid", "Softmax"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "Concat", "Split", "Slice", "Resize"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
]


def write_int8(context: Context) -> Made:
    recipe = read_recipe(context.path("recipe"))
    ranges = {
        name: (np.array(low, np.float32), np.array(high, np.float32)) for name, (low, high) in recipe.ranges.items()
    }
    save_tensors_data(TensorsData(CalibrationMethod.MinMax, ranges), context.folder / "ranges.json")
    source = context.copy("model")  # the quantizer writes beside its input
    target = context.folder / "model"
    target.mkdir()
    try:
        quantize_static(
            source / "model.onnx",
            target / "model.onnx",
            calibration_cache_path=context.folder / "ranges.json",
            per_channel=True,
            activation_type=QuantType.QUInt8,  # with int8 activations, x86 leaves many convolutions in float
            weight_type=QuantType.QInt8,
            op_types_to_quantize=_OPERATORS,
            nodes_to_exclude=recipe.float_layers,
            use_external_data_format=len(context.inputs["model"].files) > 1,
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"] * ("Gemm" in recipe.float_result_types)},
        )
    except (ValueError, RuntimeError, AssertionError, KeyError) as error:
        raise TaskError(f"ONNX Runtime's quantizer failed: {error}. Leave that layer out with `keep_float`.") from None
    return Made({OUT: target})
