"""The recipe to QDQ ONNX, through ONNX Runtime's own quantizer."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from onnxruntime.quantization import CalibrationMethod, QuantType, quantize_static
from onnxruntime.quantization.calibrate import TensorsData, save_tensors_data

from edgepipe.engine.context import Context
from edgepipe.errors import TaskError
from edgepipe.quantize.recipe import Recipe, read_recipe
from edgepipe.runner.tensors import read_samples


def write_qdq(context: Context, settings: Callable[[Path, Recipe], dict[str, Any]]) -> Path:
    """`settings` gives the quantizer's further arguments, from the float model's file. Returns the tree."""
    recipe, calibration = Recipe({}, [], [], [], []), dict[str, Any]()
    if "recipe" in context.inputs:
        recipe = read_recipe(context.path("recipe"))
        ranges = {name: tuple(np.array(end, np.float32) for end in ends) for name, ends in recipe.ranges.items()}
        calibration["calibration_cache_path"] = cache = context.folder / "ranges.json"
        save_tensors_data(TensorsData(CalibrationMethod.MinMax, ranges), cache)
    else:  # its own calibrator
        samples = read_samples(context.path("samples"))
        calibration["calibration_data_reader"] = SimpleNamespace(get_next=lambda: next(samples, None))
    source = context.copy("model") / "model.onnx"  # the quantizer writes beside its input
    target = context.folder / "model"
    target.mkdir()
    try:
        quantize_static(
            source,
            target / "model.onnx",
            **calibration,
            per_channel=True,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=recipe.float_layers,
            use_external_data_format=len(context.inputs["model"].files) > 1,
            **settings(source, recipe),
        )
    except (ValueError, RuntimeError, AssertionError, KeyError) as error:
        raise TaskError(f"ONNX Runtime's quantizer failed: {error}. Leave that layer out with `keep_float`.") from None
    return target
