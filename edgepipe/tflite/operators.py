"""Counts multiply-accumulates. A TFLite file states the type of every one, and runtimes keep to it."""

import math
from pathlib import Path

from edgepipe.tflite.graph import Graph, Op


def count_macs(trace: Path, model: Path) -> tuple[float, float] | None:
    graph = Graph(model)
    return None if graph.has_subgraphs else int8_macs(graph)


def int8_macs(graph: Graph) -> tuple[float, float]:
    counts = [(macs, op.inputs[1].dtype in ("int8", "uint8", "int4")) for op in graph.ops if (macs := _macs(op))]
    return sum(macs for macs, is_int8 in counts if is_int8), sum(macs for macs, _ in counts)


def _macs(op: Op) -> int:
    results = math.prod(op.outputs[0].shape) if op.outputs else 0
    match op.kind:
        case "CONV_2D" | "FULLY_CONNECTED":
            return results * math.prod(op.inputs[1].shape[1:])
        case "DEPTHWISE_CONV_2D":
            return results * math.prod(op.inputs[1].shape[:-1])
        case "CONV_3D":
            return results * math.prod(op.inputs[1].shape[:-1])
        case "TRANSPOSE_CONV":
            return math.prod(op.inputs[2].shape) * math.prod(op.inputs[1].shape[:-1])
        case "BATCH_MATMUL":
            return results * op.inputs[0].shape[-2 if op.options and op.options.adjX else -1]
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return math.prod(op.inputs[0].shape[:2]) * sum(math.prod(each.shape) for each in op.inputs[1:9])
    return 0
