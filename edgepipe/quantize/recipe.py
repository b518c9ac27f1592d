"""The int8 recipe: tensor ranges, and the layers to keep in float. Each runtime writes its own int8 from it."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from edgepipe.engine.task import Json

HELD_OUT, ANSWERS = "held out", "answers"
"""Outputs of calibration: some of its samples, and the float model's outputs for them. Repairs are judged on these."""

EQUALISED, CORRECTED = "equalised", "corrected"
"""Outputs of the task that makes a recipe, and empty unless it repaired the model. The first gives the model's own
answers. The second is what gets quantized: its biases allow for rounded weights."""

RESCALE = "/rescale"
"""Ends the name of each Mul that a repair adds."""

# Those with an int8 kernel. Around any other, a quantize and a dequantize cost accuracy and gain nothing.
MOVING_TYPES = (
    *("MaxPool", "AveragePool", "GlobalAveragePool", "Concat", "Split", "Slice", "Resize"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
)
INT8_TYPES = (
    *("Conv", "Gemm", "MatMul", "ConvTranspose", "Add", "Mul", "Relu", "Clip", "LeakyRelu", "Sigmoid", "Softmax"),
    *MOVING_TYPES,
)


@dataclass(frozen=True)
class Recipe:
    ranges: dict[str, list[float]]
    float_layers: list[str]
    float_writes: list[str]  # what they write, before and after a fused activation
    float_tensors: list[str]  # the same, of the weighted ones alone
    float_result_types: list[str]  # types of weighted layer that stand only at the end, and need not round results
    history: Json = field(default_factory=dict)  # how it came about, for the user


def read_recipe(path: Path) -> Recipe:
    return Recipe(**json.loads(path.read_text()))
