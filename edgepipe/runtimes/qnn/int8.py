"""The recipe to the QDQ ONNX that QNN takes, with 8-bit or 16-bit activations."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from onnxruntime.quantization import QuantType
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.models.graph import dims_of
from edgepipe.models.macs import macs_of
from edgepipe.quantize.qdq import write_qdq
from edgepipe.quantize.recipe import Recipe


def write_int8(context: Context) -> Made:
    """Its value is the multiply-accumulates that are quantized, and all of them."""
    activations = QuantType.QUInt16 if context.params["precision"] == "w8a16" else QuantType.QUInt8
    work: dict[str, int] = {}

    def settings(source: Path, recipe: Recipe) -> dict[str, Any]:
        model = onnx.load(source, load_external_data=False)
        work.update(_macs_by_node(model.graph))
        # The NPU takes a norm's scale only as unsigned bytes.
        scales = [
            node.input[1] for node in model.graph.node if node.op_type.endswith("Normalization") and node.input[1:]
        ]
        constants = {each.name for each in model.graph.initializer}
        unsigned = {
            name: [{"quant_type": QuantType.QUInt8, "symmetric": False}] for name in scales if name in constants
        }
        config = get_qnn_qdq_config(
            model,
            None,
            activation_type=activations,
            weight_type=QuantType.QInt8,
            per_channel=True,
            init_overrides=unsigned,
            add_qtype_converts=False,
            nodes_to_exclude=recipe.float_layers,
        )
        kept = {"activation_type", "op_types_to_quantize", "extra_options"}
        return {key: value for key, value in vars(config).items() if key in kept}

    folder = write_qdq(context, settings)
    nodes = onnx.load(folder / "model.onnx", load_external_data=False).graph.node
    widened = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    quantized = sum(work.get(node.name, 0) for node in nodes if widened.issuperset(node.input[:2]))
    return Made({OUT: folder}, [quantized, sum(work.values())])


def _macs_by_node(graph: onnx.GraphProto) -> dict[str, int]:
    shapes = {each.name: list(each.dims) for each in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [size if isinstance(size, int) else 1 for size in dims_of(value) or ()]

    def shapes_of(names: Iterable[str]) -> list[list[int]]:
        return [shapes.get(name, []) for name in names]

    return {node.name: macs_of(node, shapes_of(node.input), shapes_of(node.output), {}) for node in graph.node}
