"""A program: MODEL TARGET TYPE… Writes to TARGET the first node of each type, as MNN's converter names only types."""

import sys
from pathlib import Path

if __name__ == "__main__":
    import onnx

    from edgepipe.models.graph import all_nodes

    model, target, *types = sys.argv[1:]
    nodes = list(all_nodes(onnx.load(model, load_external_data=False).graph))
    first = {node.op_type: f"{node.op_type} (node {node.name})" for node in reversed(nodes)}
    Path(target).write_text(", ".join(first.get(each, each) for each in types), encoding="utf-8")
