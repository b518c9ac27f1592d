"""Seeded random samples, for a manifest with no data."""

import json
import math

import numpy as np

from edgepipe.data.inputs import Input, read_inputs, shared_preprocess
from edgepipe.data.kinds import TRANSFORMS
from edgepipe.data.preprocess import value_range
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError
from edgepipe.runner.tensors import Array, write_samples


def make_random(context: Context) -> Made:
    inputs, generator = read_inputs(context), np.random.default_rng(0)
    shared = shared_preprocess(context) if sum(not each.value for each in inputs) == 1 else None
    samples = ({each.name: _draw(each, shared, generator) for each in inputs} for _ in range(context.params["count"]))
    outputs = {OUT: context.folder / "samples.bin", TRANSFORMS: context.folder / "transforms.json"}
    count = write_samples(outputs[OUT], samples)
    outputs[TRANSFORMS].write_text(json.dumps([{"file": None}] * count))
    return Made(outputs, {"count": count, "notes": []})


def _draw(target: Input, shared: Json, generator: np.random.Generator) -> Array:
    if target.value:
        return target.constant()
    preprocess = target.preprocess or shared
    # Integers are often indices or masks, for which only 0 and 1 are sure to be valid.
    default = (-1, 1) if target.dtype.kind == "f" else (0, 255) if target.dtype == np.uint8 else (0, 1)
    low, high = target.range or (value_range(preprocess) if preprocess else default)
    if target.dtype.kind == "f":
        return np.asarray(generator.uniform(low, high, target.shape), target.dtype)
    try:
        return np.asarray(
            generator.integers(math.ceil(low), math.floor(high), target.shape, target.dtype, endpoint=True)
        )
    except ValueError:
        raise InputError(
            f"model.inputs.{target.name}.range: {target.dtype} has no values from {low:g} to {high:g}"
        ) from None
