"""Finds a converted model's tensors in the canonical one by their values. Converters rename and transpose them."""

import json
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
from edgepipe.models.plugins import plugins_beside
from edgepipe.models.sessions import host_options
from edgepipe.quantize.recipe import Recipe
from edgepipe.runner.tensors import Array, Sample, read_samples, write_samples

_PRINTS, _SAMPLE = "fingerprints/prints.json", "fingerprints/sample.bin"
_TOLERANCE = 1e-3  # of the tensor's own size


def _fingerprint(array: Array) -> list[float]:
    """The same in any layout."""
    flat = array.reshape(-1)
    if not flat.size:
        return [0.0] * 5
    with np.errstate(all="ignore"):
        moments = flat.mean(dtype=np.float64), np.sqrt(np.square(flat).mean(dtype=np.float64))
    return [flat.size, *map(float, (flat.min(), flat.max(), *moments))]


def take_fingerprints(context: Context) -> Made:
    model_file = context.copy("model") / "model.onnx"
    graph, extra = onnx.load(model_file, load_external_data=False).graph, onnx.ModelProto()
    known = {each.name for each in graph.output} | {each.name for each in graph.initializer}
    floats = [each for each in graph.value_info if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT]
    extra.graph.output.extend(each for each in floats if each.name not in known)
    with open(model_file, "ab") as file:
        file.write(extra.SerializeToString())
    options = host_options(plugins_beside(model_file))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model_file, options, providers=["CPUExecutionProvider"])
    # A blank one would leave many tensors alike.
    sample = max(read_samples(context.path("samples")), key=lambda each: sum(np.unique(x).size for x in each.values()))
    try:
        tensors = sample | dict(
            zip((each.name for each in session.get_outputs()), session.run(None, sample), strict=True)
        )
    except Exception as error:
        raise TaskError(f"the float model cannot run a calibration sample: {error}") from None
    in_order = [name for name in (*sample, *(name for node in graph.node for name in node.output)) if name in tensors]
    prints = {name: _fingerprint(tensors[name]) for name in in_order if tensors[name].dtype == np.float32}
    (context.folder / _PRINTS).parent.mkdir()
    (context.folder / _PRINTS).write_text(json.dumps(prints))
    write_samples(context.folder / _SAMPLE, [sample])
    return Made({OUT: (context.folder / _PRINTS).parent})


class Found(NamedTuple):
    """What the recipe says of a tensor."""

    low: float
    high: float
    from_float_layer: bool  # the layer that computes it is to stay in float


class Fingerprints:
    """Run the converted float model on `sample`, and ask for each of its tensors."""

    def __init__(self, context: Context, recipe: Recipe) -> None:
        self.sample: Sample = next(read_samples(context.path("fingerprints", _SAMPLE)))
        prints = json.loads(context.path("fingerprints", _PRINTS).read_text())
        self._recipe, self._names = recipe, [name for name in prints if name in recipe.ranges]
        self._prints = np.array([prints[name] for name in self._names]).reshape(-1, 5)
        self._from_float = set(recipe.float_writes)

    def find(self, array: Array) -> Found | None:
        """None for a tensor that only the converted model has."""
        _, low, high, _, rms = mine = _fingerprint(array)
        peak = max(-low, high)
        with np.errstate(all="ignore"):
            near = np.abs(self._prints - mine) <= _TOLERANCE * np.array([0, peak, peak, rms, rms])
        names = [self._names[index] for index in np.flatnonzero(near.all(axis=1))]
        if not names:
            return None
        # Several are a tensor and its reshaped copies. The first of them was computed, and the others only moved.
        lows, highs = zip(*(self._recipe.ranges[name] for name in names), strict=True)
        return Found(min(lows), max(highs), names[0] in self._from_float)
