"""Rewrites what onnx2tf made into the fused operators that TensorFlow's own converter gives, and kernels expect."""

import math
from collections.abc import Iterator

import numpy as np

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import CUT, TaskError
from edgepipe.tflite.graph import ABSENT, LOWEST, NONE, RELU, RELU6, Graph, Op, Tensor, constant, options, reshape

_CLAMPS = {NONE: (-math.inf, math.inf), RELU: (0, math.inf), RELU6: (0, 6)}
_FUSING = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "MUL")
_KEEPS_SIGN = ("MAX_POOL_2D", "AVERAGE_POOL_2D", "CONCATENATION", "TRANSPOSE", "RESHAPE", "PAD")


def tidy(context: Context) -> Made:
    graph, layouts = Graph(context.path("model")), context.values["layouts"]
    _name_ports(graph, layouts)
    _drop_unused(graph)
    for op in graph.ops:
        if op.code.customCode:
            raise TaskError(f"TFLite has no operator for {origin(op, layouts['origins'])}; {CUT}")
    for tensor in graph.tensors:
        if tensor.raw.isVariable:  # the first state of an unrolled layer, which nothing writes
            tensor.raw.isVariable, tensor.data = False, constant("", np.zeros(tensor.shape), tensor.dtype).data
    writers, dense = graph.writers(), dict[Tensor, Tensor]()
    given = {ABSENT, *graph.inputs, *writers}
    if lost := [each.name for each in graph.readers() if each not in given and each.data is None and all(each.shape)]:
        raise TaskError(f"onnx2tf lost the layer that writes {lost[0]}; {CUT}")
    graph.ops = [each for op in graph.ops for each in _dense(_plain_pad(op, writers), dense)]
    _fuse(graph)
    return Made({OUT: graph.save(context.folder)}, graph.signature())


def origin(op: Op, origins: dict[str, str]) -> str:
    """The ONNX node that an operator came from."""
    name = op.kind if op.kind in origins else op.outputs[0].name
    start = max(filter(name.startswith, origins), key=len, default=None)
    return origins[start] if start else f'{op.kind} at "{name}"'


def _name_ports(graph: Graph, layouts: Json) -> None:
    outputs = {each.name: each for each in graph.outputs}
    if len(graph.inputs) != len(layouts["inputs"]) or not layouts["outputs"].keys() <= outputs.keys():
        raise TaskError(
            "onnx2tf changed the model's inputs or outputs; cut it with `model.outputs`, not `convert.args`"
        )
    graph.outputs = [outputs[name] for name in layouts["outputs"]]
    names = [*layouts["inputs"], *layouts["outputs"].values()]
    for tensor in graph.tensors:
        tensor.name += "/inner" * (tensor.name in names)
    for tensor, name in zip((*graph.inputs, *graph.outputs), names, strict=True):
        tensor.name = name


def _drop_unused(graph: Graph) -> None:
    needed, kept = set(graph.outputs), []
    for op in reversed(graph.ops):
        if not needed.isdisjoint(op.outputs):
            needed.update(op.inputs)
            kept.append(op)
    graph.ops = kept[::-1]


def _plain_pad(op: Op, writers: dict[Tensor, Op]) -> Op:
    """Below a maximum of values that are never negative, zero does as well as minus infinity."""
    value = op.inputs[2].scalar if op.kind == "PADV2" else None
    is_lowest = value is not None and value < -1e30
    if value == 0 or (is_lowest and _never_negative(op.inputs[0], writers)):
        return Op("PAD", op.inputs[:2], op.outputs, options("Pad"))
    if is_lowest:
        op.inputs[2] = constant(op.inputs[2].name, np.full(op.inputs[2].shape, LOWEST))
    return op


def _never_negative(tensor: Tensor, writers: dict[Tensor, Op]) -> bool:
    pending = [tensor]
    for each in pending:
        if (op := writers.get(each)) is None:
            return False
        if op.kind not in ("RELU", "RELU6") and op.activation not in (RELU, RELU6):
            if op.kind not in _KEEPS_SIGN:
                return False
            pending += [source for source in op.inputs if source.dtype == "float32" and source not in pending]
    return True


def _dense(op: Op, transposed: dict[Tensor, Tensor]) -> Iterator[Op]:
    """A product with constant weights. Only as FULLY_CONNECTED does it have int8 kernels everywhere."""
    weights = op.inputs[1] if op.kind == "BATCH_MATMUL" and not op.options.adjX else ABSENT
    if weights.data is None or weights.dtype != "float32" or len(weights.shape) != 2:
        yield op
        return
    source, (result,) = op.inputs[0], op.outputs
    if not op.options.adjY:
        if weights not in transposed:
            transposed[weights] = constant(weights.name, weights.values.T)
        weights = transposed[weights]
    if source.data is not None:  # a recurrent layer's first state
        result.data = constant(result.name, source.values @ weights.values.T).data
        return
    rows = [each if len(each.shape) == 2 else each.like("rows", _as_rows(each)) for each in (source, result)]
    bias = constant(f"{result.name}/bias", np.zeros(result.shape[-1]))
    yield from [reshape(source, rows[0])] * (rows[0] is not source)
    yield Op("FULLY_CONNECTED", [rows[0], weights, bias], [rows[1]], options("FullyConnected"))
    yield from [reshape(rows[1], result)] * (rows[1] is not result)


def _as_rows(tensor: Tensor) -> tuple[int, int]:
    return math.prod(tensor.shape[:-1]), tensor.shape[-1]


def _fuse(graph: Graph) -> None:
    readers, writers, gone = graph.readers(), graph.writers(), set[Op]()

    def only_writer(tensor: Tensor) -> Op | None:
        return writers.get(tensor) if len(readers[tensor]) == 1 else None

    for op in graph.ops:
        if (clamp := _clamp(op)) and (before := only_writer(op.inputs[0])) and before.kind in _FUSING:
            low, high = _CLAMPS.get(before.activation, (1, 0)) if before.activation is not None else (1, 0)
            joined = (max(low, clamp[0]), min(high, clamp[1]))
            if (fused := next((key for key, ends in _CLAMPS.items() if ends == joined), None)) is not None:
                before.options.fusedActivationFunction, before.outputs = fused, op.outputs
                writers[op.outputs[0]] = before
                gone.add(op)
        elif op.kind == "ADD" and (before := only_writer(op.inputs[0])) and _is_bias(op, before):
            before.inputs.append(constant(op.inputs[1].name, op.inputs[1].values.reshape(-1)))
            if op.activation == NONE:
                before.outputs = op.outputs
                gone.add(op)
            else:
                op.kind, op.inputs = "RELU" if op.activation == RELU else "RELU6", op.inputs[:1]
                op.options = op.code = None
        elif op.kind == "PRELU" and (before := only_writer(op.inputs[0])) and before.kind == "TRANSPOSE":
            _swap_prelu(before, op, graph)
        elif (
            op.kind == "MUL"
            and (before := only_writer(op.inputs[0]))
            and before.kind == "NEG"
            and op.inputs[1].data is not None
        ):
            op.inputs = [before.inputs[0], constant(op.inputs[1].name, -op.inputs[1].values, op.inputs[1].dtype)]
            gone.add(before)
        elif op.kind == "MUL" and op.activation == NONE:
            for source, gate in (op.inputs, op.inputs[::-1]):
                chain = [only_writer(gate)]
                while len(chain) < 3 and chain[-1]:
                    chain.append(only_writer(chain[-1].inputs[0]))
                if _is_hard_sigmoid(steps := [each for each in chain if each], source):
                    op.kind, op.inputs, op.options, op.code = "HARD_SWISH", [source], None, None
                    gone.update(steps)
                    break
    graph.ops = [op for op in graph.ops if op not in gone]


def _is_bias(add: Op, before: Op) -> bool:
    if before.kind != "TRANSPOSE_CONV" or len(before.inputs) > 3 or add.activation not in _CLAMPS:
        return False
    bias = add.inputs[1]
    channels = before.outputs[0].shape[-1]
    return bias.data is not None and bias.shape in ((channels,), (1, 1, 1, channels))


def _swap_prelu(transpose: Op, prelu: Op, graph: Graph) -> None:
    """GPUs want the slopes along the last axis, where they were before the transpose."""
    (source, axes), (between, slopes) = transpose.inputs, prelu.inputs
    if slopes.data is not None and len(slopes.shape) == 4 and slopes.shape[axes.values.tolist().index(3)] > 1:
        slopes = constant(slopes.name, slopes.values.transpose(np.argsort(axes.values)))
        transpose.outputs, between.shape = prelu.outputs, source.shape
        prelu.inputs, prelu.outputs, transpose.inputs = [source, slopes], [between], [between, axes]
        first, second = graph.ops.index(transpose), graph.ops.index(prelu)
        graph.ops[first], graph.ops[second] = prelu, transpose


def _clamp(op: Op) -> tuple[float, float] | None:
    if op.kind in ("MINIMUM", "MAXIMUM") and op.inputs[0].shape == op.outputs[0].shape:
        bound = op.inputs[1].scalar
        return None if bound is None else (-math.inf, bound) if op.kind == "MINIMUM" else (bound, math.inf)
    return {"RELU": _CLAMPS[RELU], "RELU6": _CLAMPS[RELU6]}.get(op.kind)


def _is_hard_sigmoid(backwards: list[Op], source: Tensor) -> bool:
    if [op.kind for op in backwards] != ["RELU_0_TO_1", "ADD", "MUL"] or any(op.activation for op in backwards):
        return False
    _, shift, scale = backwards
    is_sixth = math.isclose(scale.inputs[1].scalar or 0, 1 / 6, rel_tol=1e-5)
    return scale.inputs[0] is source and shift.inputs[1].scalar == 0.5 and is_sixth
