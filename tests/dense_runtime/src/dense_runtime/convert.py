import numpy as np
import onnx

from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError


def convert(context):
    graph = onnx.load(context.readable("model", "model/model.onnx"), format="protobuf").graph
    if others := {node.op_type for node in graph.node} - {"MatMul"}:
        raise TaskError(f"dense has no {', '.join(sorted(others))}")
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    (folder := context.folder / "model").mkdir()
    np.savez(folder / "weights.npz", *(weights[node.input[1]] for node in graph.node))
    return Made({OUT: folder})
