"""Any float ONNX to the canonical one: fixed shapes, a known opset, folded constants and named nodes."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError
from edgepipe.models.describe import read_onnx
from edgepipe.models.graph import (
    all_graphs,
    all_nodes,
    describe_tensor,
    flatten_biases,
    give_boxes_by_corners,
    keep_only,
    name_every_node,
    prune,
    real_inputs,
    spell_out_defaults,
)
from edgepipe.models.opsets import lower_ir_version, pin_opset
from edgepipe.models.plugins import PLUGINS, plugins_beside
from edgepipe.models.sessions import host_options
from edgepipe.models.shapes import check_names, fix_shapes
from edgepipe.models.training import build_in_flags, require_inference_mode

MAX_SINGLE_FILE = 1 << 30  # protobuf stops at 2 GB, and tools add to a model as they work

_DTYPES = ("float32", "float64", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
_QUANTIZED = (
    "QuantizeLinear",
    "DequantizeLinear",
    "DynamicQuantizeLinear",
    "QLinearConv",
    "QLinearMatMul",
    "MatMulNBits",
)
_WEIGHTS = "model.onnx.data"


def make_canonical(context: Context) -> Made:
    work, target = context.folder / "work", context.folder / "model"
    work.mkdir()
    target.mkdir()
    name = context.inputs["model"].root
    prepared = _prepare(context, name, work)
    try:
        model = _fold(name, prepared, target / "model.onnx")
    except InputError:
        # Only a model that needs them gets them, so a plugin that replaces a kernel is checked against the stock one.
        if PLUGINS not in context.inputs:
            raise
        context.inputs[PLUGINS].copy_to(target, context.locate)
        model = _fold(name, prepared, target / "model.onnx")
        model.graph.value_info.extend(_custom_tensors(model.graph, target / "model.onnx"))
    give_boxes_by_corners(model.graph)
    name_every_node(model.graph)
    _drop_notes(model)
    require_inference_mode(name, model.graph)
    prune(model.graph)
    spell_out_defaults(model.graph)
    flatten_biases(model.graph)
    domains = {node.domain for node in all_nodes(model.graph)} | {""}
    keep_only(model.opset_import, (entry.domain in domains for entry in model.opset_import))
    lower_ir_version(model)
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    signature = _signature(name, model.graph)
    weights = target / _WEIGHTS
    if weights.exists() and weights.stat().st_size <= MAX_SINGLE_FILE:
        onnx.load_external_data_for_model(model, str(target))
        weights.unlink()
    (target / "model.onnx").write_bytes(model.SerializeToString())
    return Made({OUT: target}, signature)


def _prepare(context: Context, name: str, work: Path) -> Path:
    """Write the source with the manifest's shapes and outputs, beside copies of its external weights."""
    for position, relative in enumerate(context.params["external_files"]):
        (work / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(context.path(f"weights-{position}"), work / relative)
    model = read_onnx(name, context.path("model"))
    graph = model.graph
    for each in all_graphs(graph):
        real = {value.name for value in real_inputs(each)}
        keep_only(each.input, (value.name in real for value in each.input))
        del each.value_info[:]  # they may be stale, and will be for the new shapes
    check_names("input", "model.inputs", list(context.params["shapes"]), [value.name for value in graph.input])
    _set_outputs(graph, context.params["outputs"])
    prune(graph)
    _require_fp32(name, graph)
    build_in_flags(graph, context.params["flags"])
    fix_shapes(graph, context.params["shapes"])
    name_every_node(graph)
    path = work / f"{os.urandom(8).hex()}.onnx"  # no file of weights has this name
    path.write_bytes(pin_opset(name, model).SerializeToString())
    return path


def _set_outputs(graph: onnx.GraphProto, names: list[str] | None) -> None:
    declared = {value.name: value.type.tensor_type.elem_type for value in graph.output}
    check_names(
        "tensor", "model.outputs", names or [], [*declared, *(name for node in graph.node for name in node.output)]
    )
    del graph.output[:]
    for name in dict.fromkeys(names or declared):
        output = graph.output.add(name=name)
        if declared.get(name):
            output.type.tensor_type.elem_type = declared[name]


def _require_fp32(name: str, graph: onnx.GraphProto) -> None:
    """Its results would be labelled fp32, and be the reference for all others."""
    graphs = list(all_graphs(graph))
    nodes = [node for each in graphs for node in each.node]
    halves = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
    half = {tensor.name for each in graphs for tensor in each.initializer if tensor.data_type in halves}
    if any(node.op_type in _QUANTIZED for node in nodes):
        raise InputError(f"{name} is already quantized; name its float original, and ask for `precision: int8`")
    if any(node.op_type != "Cast" and not half.isdisjoint(node.input) for node in nodes):
        raise InputError(f"{name} computes in 16-bit floats; export it in float32")


def _fold(name: str, source: Path, target: Path) -> onnx.ModelProto:
    """ONNX Runtime's basic level uses standard operators only. The weights stay in a file, out of memory."""
    options = host_options(plugins_beside(target))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", _WEIGHTS)
    options.add_session_config_entry("session.disable_prepacking", "1")
    try:
        onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        reason = str(error).replace(str(source), name).replace(f"{source.parent}/", "")
        if "is not a registered function/op" in reason:
            raise InputError(
                f"ONNX Runtime lacks an operator of {name}: {reason.rpartition('Fatal error: ')[2]}; "
                "name its source or its library in `runtimes.onnxruntime.plugins`"
            ) from None
        raise InputError(f"ONNX Runtime cannot load {name} with these input shapes: {reason}") from None
    return onnx.load(target, load_external_data=False)


def _drop_notes(model: onnx.ModelProto) -> None:
    """Exporters leave stack traces there, with the user's paths. An app may read the model's own `metadata_props`."""
    model.ClearField("doc_string")
    for graph in all_graphs(model.graph):
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            part.ClearField("doc_string")
            part.ClearField("metadata_props")


def _custom_tensors(graph: onnx.GraphProto, file: Path) -> Iterator[onnx.ValueInfoProto]:
    """What custom operators write. Only ONNX Runtime knows its type and shape, and tells them only of outputs."""
    custom = {name for node in graph.node if not onnx.defs.has(node.op_type, node.domain) for name in node.output}
    custom -= {"", *(each.name for each in (*graph.output, *graph.value_info))}
    extra = onnx.ModelProto(graph=onnx.GraphProto(output=[onnx.ValueInfoProto(name=name) for name in sorted(custom)]))
    with open(file, "ab") as appending:
        appending.write(extra.SerializeToString())
    session = onnxruntime.InferenceSession(file, host_options(plugins_beside(file)), ["CPUExecutionProvider"])
    for each in session.get_outputs():
        if each.name in custom and (match := re.fullmatch(r"tensor\((\w+)\)", each.type)):
            element = onnx.TensorProto.DataType.Value(match[1].upper())
            yield onnx.helper.make_tensor_value_info(each.name, element, each.shape or None)


def _signature(name: str, graph: onnx.GraphProto) -> dict[str, Any]:
    signature = {"inputs": [*map(describe_tensor, graph.input)], "outputs": [*map(describe_tensor, graph.output)]}
    for side, tensors in signature.items():
        for tensor in tensors:
            if tensor["dtype"] not in _DTYPES:
                remedy = (
                    "name numeric tensors in model.outputs" if side == "outputs" else "export it with numeric inputs"
                )
                raise InputError(f"{name}: {tensor['name']} is of type {tensor['dtype']}; {remedy}")
    if not graph.input:
        raise InputError(f"{name}: its outputs depend on no input, so there is nothing to measure")
    return signature
