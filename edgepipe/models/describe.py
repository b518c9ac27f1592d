"""What an ONNX file holds."""

import collections
import math
import posixpath
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.errors import InputError
from edgepipe.models.formats import why_unreadable
from edgepipe.models.graph import all_nodes, all_tensors, describe_tensor, opset_of, real_inputs


def read_onnx(name: str, path: Path) -> onnx.ModelProto:
    """The model without its external weights."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise why_unreadable(name, path) from None
    if not (model.graph.output and model.opset_import):
        raise why_unreadable(name, path)
    return model


def external_files(name: str, model: onnx.ModelProto) -> list[str]:
    tensors = (tensor for tensor in all_tensors(model.graph) if tensor.data_location == tensor.EXTERNAL)
    files = {
        posixpath.normpath(entry.value) for each in tensors for entry in each.external_data if entry.key == "location"
    }
    for file in files:
        if file.startswith("/") or file.split("/")[0] in (".", ".."):
            raise InputError(f"{name} keeps weights in {file}, outside its folder; save it again with them beside it")
    return sorted(files)


def describe(context: Context) -> Made:
    name = context.inputs["model"].root
    model = read_onnx(name, context.path("model"))
    graph = model.graph
    operators = collections.Counter(node.op_type for node in all_nodes(graph))
    value = {
        "opset": opset_of(model),
        "ir_version": model.ir_version,
        "producer": f"{model.producer_name} {model.producer_version}".strip(),
        "inputs": [describe_tensor(each) for each in real_inputs(graph)],
        "outputs": [describe_tensor(each) for each in graph.output],
        "parameters": sum(math.prod(tensor.dims) for tensor in all_tensors(graph)),
        "operators": dict(operators.most_common()),
        "external_files": external_files(name, model),
    }
    if context.params.get("layers"):
        value["layers"] = [
            {"name": node.name, "type": node.op_type, "outputs": list(node.output)} for node in graph.node
        ]
    return Made(value=value)
