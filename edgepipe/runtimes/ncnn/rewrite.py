"""One ONNX node, and the nodes that take its place."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from edgepipe.engine.task import Json
from edgepipe.errors import CUT, TaskError
from edgepipe.measure.ports import is_fixed


class Rewrite:
    """With no new nodes, the old one stays."""

    def __init__(self, graph: onnx.GraphProto, node: NodeProto, shapes: Mapping[str, Json]) -> None:
        self.graph, self.old, self._shapes = graph, node, shapes
        self.settings: dict[str, Any] = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        self.nodes: list[NodeProto] = []

    def shape(self, name: str) -> list[int]:
        if not is_fixed(self._shapes.get(name)):
            raise self.lacks("on a shape that depends on the data")
        return list(self._shapes[name])

    def lacks(self, form: str) -> TaskError:
        return TaskError(f"ncnn lacks {self.old.op_type} (node {self.old.name}) {form}; {CUT}")

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"edgepipe_constant_{len(self.graph.initializer)}"
        narrow = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.graph.initializer.append(numpy_helper.from_array(narrow, name))
        return name

    def add(self, op: str, *inputs: str, to: str | None = None, **settings: Any) -> str:
        name = f"{self.old.name}/part {len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [to or name], name, **settings))
        return to or name

    def slice(self, source: str, axis: int, start: int, end: int) -> str:
        return self.add("Slice", source, *(self.constant([each]) for each in (start, end, axis)))
