"""One optimised pass over the calibration samples, which finds the range of every float tensor."""

import collections
import json
import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from edgepipe.data.parallel import map_in_order
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import TaskError
from edgepipe.models.graph import reads
from edgepipe.runner.tensors import Array, Sample, read_samples

_FUSED_ACTIVATIONS = ("Relu", "Clip")


def calibrate(context: Context) -> Made:
    model_file = context.copy("model") / "model.onnx"
    observed, found = _add_observers(model_file)
    options = onnxruntime.SessionOptions()
    # One thread for each sample scales better, and gives the same ranges on any number of cores.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model_file, options, providers=["CPUExecutionProvider"])
    names = [_observer(name, end) for name, end in observed]
    signs = np.array([-1 if end == "Min" else 1 for _, end in observed])

    def observe(sample: Sample) -> Array:
        try:
            return np.array(session.run(names, sample) if names else [])
        except Exception as error:
            raise TaskError(f"the float model cannot run a calibration sample: {error}") from None

    extremes = np.full(len(names), -np.inf)
    for done, each in enumerate(map_in_order(observe, read_samples(context.path("samples")), context.cores), 1):
        extremes = np.maximum(extremes, signs * each)
        context.progress(f"{done} of {context.values['count']}")
    ranges: dict[str, list[float]] = collections.defaultdict(lambda: [0.0, 0.0])
    for (name, end), value in zip(observed, signs * extremes, strict=True):
        ranges[name][end == "Max"] = float(value)
    found["ranges"] = {name: ends for name, ends in ranges.items() if all(map(math.isfinite, ends))}
    target = context.folder / "ranges.json"
    target.write_text(json.dumps(found))
    return Made({OUT: target})


def _observer(tensor: str, end: str) -> str:
    return f"{tensor} (edgepipe {end})"


def _has_factors(node: onnx.NodeProto) -> bool:
    return node.op_type == "Gemm" and any(each.name in ("alpha", "beta") and each.f != 1 for each in node.attribute)


def _add_observers(path: Path) -> tuple[list[tuple[str, str]], Json]:
    """Make each tensor's extremes outputs of the model. Returns which they are, and the graph's outline."""
    graph = onnx.load(path, load_external_data=False).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    constants = {tensor.name for tensor in graph.initializer}
    floats = {value.name for value in values if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT} - constants
    integers = {value.name for value in values if value.type.tensor_type.elem_type} - floats
    uses = collections.Counter(
        [name for node in graph.node for name in reads(node)] + [each.name for each in graph.output]
    )
    produced = {name for node in graph.node for name in node.output}
    # A tensor that only an activation reads takes that one's range. Unobserved, the two also stay fused.
    fused = {
        node.input[0]: node.output[0]
        for node in graph.node
        if node.op_type in _FUSED_ACTIVATIONS and uses[node.input[0]] == 1 and node.input[0] in produced
    }
    never_negative = {node.output[0] for node in graph.node if node.op_type == "Relu"}
    observed = [
        (name, end)
        for name in sorted(floats - fused.keys())
        for end in (["Max"] if name in never_negative else ["Min", "Max"])
    ]
    extra = onnx.ModelProto()
    for name, end in observed:
        extra.graph.node.append(onnx.helper.make_node(f"Reduce{end}", [name], [_observer(name, end)], keepdims=0))
        extra.graph.output.add(name=_observer(name, end))
    with open(path, "ab") as file:
        file.write(extra.SerializeToString())  # protobuf merges what follows, so the weights need no second copy
    passed_through = {value.name for value in graph.input} & {value.name for value in graph.output}
    layers = [
        {
            "name": node.name,
            "type": node.op_type,
            "reads": [name for name in reads(node) if name not in constants and name not in integers],
            "writes": [name for name in node.output if name and name not in integers],
            # ONNX Runtime's quantizer drops a Gemm's factors, and makes a cycle of an input that is also an output.
            "fragile": _has_factors(node) or not passed_through.isdisjoint(node.input),
        }
        for node in graph.node
    ]
    return observed, {"layers": layers, "fused": fused}
