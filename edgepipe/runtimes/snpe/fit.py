"""The canonical model as SNPE's converters and input lists can take it."""

import re

import onnx

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.models.graph import all_nodes, describe_tensor, real_inputs, rename_tensors

# Names go into lists that spaces and commas divide, and become paths.
_PLAIN = re.compile(r"(?!.*\.\.)[\w/][\w./:-]*", re.ASCII)


def fit(context: Context) -> Made:
    """The value lists the inputs and outputs, each with the canonical name that it `stands_for`."""
    folder = context.copy("model")
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    graph = model.graph
    sides = {"inputs": real_inputs(graph), "outputs": list(graph.output)}
    ports = {side: [describe_tensor(each) | {"stands_for": each.name} for each in sides[side]] for side in sides}
    names: dict[str, str] = {}
    for side in ports:
        for position, port in enumerate(ports[side]):
            if not _PLAIN.fullmatch(port["name"]):
                port["name"] = names.setdefault(port["name"], f"edgepipe_{side[:-1]}_{position}")
    rename_tensors(graph, names)
    for position, node in enumerate(all_nodes(graph)):
        if not _PLAIN.fullmatch(node.name):
            node.name = f"{node.op_type}_edgepipe_{position}"
    # The SDKs come with old releases of onnx, which refuse a newer number than the operators need.
    model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    onnx.save(model, folder / "model.onnx")
    return Made({OUT: folder}, ports)
