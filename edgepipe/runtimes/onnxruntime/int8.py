"""The recipe to the QDQ ONNX that ONNX Runtime's CPU kernels want."""

from pathlib import Path
from typing import Any

from onnxruntime.quantization import QuantType

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.quantize.qdq import write_qdq
from edgepipe.quantize.recipe import INT8_TYPES, Recipe


def write_int8(context: Context) -> Made:
    def settings(source: Path, recipe: Recipe) -> dict[str, Any]:
        return {
            "activation_type": QuantType.QUInt8,  # with int8 activations, x86 leaves many convolutions in float
            "op_types_to_quantize": list(INT8_TYPES),
            "extra_options": {"OpTypesToExcludeOutputQuantization": ["Gemm"] * ("Gemm" in recipe.float_result_types)},
        }

    return Made({OUT: write_qdq(context, settings)})
