"""One optimised pass over the calibration samples, which serves every method."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from edgepipe.data.parallel import map_in_order
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
from edgepipe.models.graph import opset_of
from edgepipe.models.plugins import plugins_beside
from edgepipe.models.sessions import host_options
from edgepipe.quantize.outline import Outline
from edgepipe.quantize.recipe import ANSWERS, HELD_OUT
from edgepipe.quantize.statistics import Seen, write_statistics
from edgepipe.runner.tensors import Array, Sample, read_samples, write_samples

_MOST_HELD_OUT = 16
_DRAWN = 1 << 16  # values of each tensor, over all samples
_MOST_CHANNELS = 4096
_STRIDE = 7919  # a prime, so that few draws still spread over many rows


class _Observer:
    """Of one tensor. The graph itself reduces it, so that it is never copied out."""

    def __init__(self, name: str, shape: list[int] | None, is_rectified: bool, count: int) -> None:
        self.name, self._prefix = name, f"{name} (edgepipe)"
        has_channels = shape is not None and len(shape) > 1 and 0 < shape[1] <= _MOST_CHANNELS
        self._folded = [*shape[:2], -1] if shape and has_channels else [1, 1, -1]
        self._positions = math.prod(shape[2 * has_channels :]) if shape is not None else 0
        channels = self._folded[1]
        columns = max(32, _DRAWN // channels)
        self._each, self._every = (
            min(self._positions * self._folded[0], math.ceil(columns / count)),
            max(1, count // columns),
        )
        self._parts = ["Max", *["Min"] * (not is_rectified), *["Gather"] * bool(self._each)]
        self.outputs = [self._prefix + part for part in self._parts]
        self._low, self._high = np.full((channels, 2), 0 if is_rectified else np.inf), np.full((channels, 2), -np.inf)
        self._drawn: list[Array] = [np.empty((channels, 0), np.float32)]

    def add_to(self, graph: onnx.GraphProto, opset: int) -> None:
        def constant(part: str, values: list[int]) -> str:
            graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, np.int64), self._prefix + part))
            return self._prefix + part

        graph.node.append(helper.make_node("Reshape", [self.name, constant("shape", self._folded)], [self._prefix]))
        axes = [constant("axes", [2])] if opset >= 18 else []
        for part, output in zip(self._parts, self.outputs, strict=True):
            if part == "Gather":
                graph.input.append(helper.make_tensor_value_info(f"{output} at", onnx.TensorProto.INT64, [self._each]))
                graph.node.append(helper.make_node(part, [self._prefix, f"{output} at"], [output], axis=2))
            else:
                stated = None if axes else [2]
                graph.node.append(
                    helper.make_node(f"Reduce{part}", [self._prefix, *axes], [output], axes=stated, keepdims=0)
                )
            graph.output.add(name=output)

    def positions(self, draws: Array) -> Sample:
        return {f"{self.outputs[-1]} at": draws[: self._each] % self._positions} if self._each else {}

    def take(self, number: int, results: Sample, is_held_out: bool) -> None:
        for part, output in zip(self._parts, self.outputs, strict=True):
            if part != "Gather":
                ends, extreme = (self._high, np.maximum) if part == "Max" else (self._low, np.minimum)
                columns = ends[:, int(is_held_out) :]
                extreme(columns, extreme.reduce(results[output])[:, None], out=columns)
            elif number % self._every == 0:
                # The first axis may be time as well as a batch, so each position comes from a row of its own.
                rows = (number * self._each + np.arange(self._each)) * _STRIDE % len(results[output])
                self._drawn.append(results[output][rows, :, np.arange(self._each)].T)

    def seen(self) -> Seen:
        return Seen(self._low.astype(np.float32), self._high.astype(np.float32), np.concatenate(self._drawn, axis=1))


def calibrate(context: Context) -> Made:
    model_file, count = context.copy("model") / "model.onnx", context.values["count"]
    observers, answer_names = _add_observers(model_file, count)
    # One thread for each sample scales better, and gives the same ranges on any number of cores.
    options = host_options(plugins_beside(model_file), threads=1)
    options.enable_mem_pattern = False
    session = onnxruntime.InferenceSession(model_file, options, providers=["CPUExecutionProvider"])
    names = [*answer_names, *(name for each in observers for name in each.outputs)]

    def observe(numbered: tuple[int, Sample]) -> tuple[Sample, Sample]:
        number, sample = numbered
        draws = np.random.default_rng(number).integers(1 << 62, size=math.ceil(_DRAWN / count))
        positions = {name: at for each in observers for name, at in each.positions(draws).items()}
        try:
            return sample, dict(zip(names, session.run(names, sample | positions), strict=True))
        except Exception as error:
            raise TaskError(f"the float model cannot run a calibration sample: {error}") from None

    # Of fewer than eight, none can be spared, so repairs are judged on the samples that they were made from.
    spared = count >= 8
    held_out = set(np.linspace(0, count - 1, min(_MOST_HELD_OUT, count // 4 if spared else count), dtype=int))
    kept: dict[str, list[Sample]] = {HELD_OUT: [], ANSWERS: []}
    observed = map_in_order(observe, enumerate(read_samples(context.path("samples"))), context.cores)
    for number, (sample, results) in enumerate(observed):
        for each in observers:
            each.take(number, results, spared and number in held_out)
        if number in held_out:
            kept[HELD_OUT].append(sample)
            kept[ANSWERS].append({name: results[name] for name in answer_names})
        context.progress(f"{number + 1} of {count}")
    seen = {each.name: each.seen() for each in observers}
    finite = {name: each for name, each in seen.items() if np.isfinite([each.low, each.high]).all()}
    outputs = {name: context.folder / f"{name}.bin" for name in (OUT, *kept)}
    write_statistics(outputs[OUT], finite)
    for name, samples in kept.items():
        write_samples(outputs[name], samples)
    return Made(outputs)


def _add_observers(path: Path, count: int) -> tuple[list[_Observer], list[str]]:
    """Also returns the names of the model's own outputs."""
    model, extra = onnx.load(path, load_external_data=False), onnx.ModelProto()
    outline = Outline(model.graph)
    rectified = {node.output[0] for node in model.graph.node if node.op_type == "Relu"}
    # Unobserved, a layer stays fused with its activation.
    names = sorted(outline.floats - outline.fused.keys())
    observers = [_Observer(name, outline.shape(name), name in rectified, count) for name in names]
    for each in observers:
        each.add_to(extra.graph, opset_of(model))
    with open(path, "ab") as file:
        file.write(extra.SerializeToString())  # protobuf merges what follows, so the weights need no second copy
    return observers, [each.name for each in model.graph.output]
