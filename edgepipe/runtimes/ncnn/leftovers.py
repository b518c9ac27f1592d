"""Traces what pnnx could not convert back to ONNX nodes. It leaves those in the .param, and drops their names."""

import re

from edgepipe.engine.task import Json
from edgepipe.runtimes.ncnn.network import Layer

# Where PyTorch's word, which pnnx uses, is not ONNX's.
_ONNX_WORDS = {"gt": "greater", "ge": "greaterorequal", "lt": "less", "le": "lessorequal", "eq": "equal", "ne": "not"}
_ONNX_WORDS |= {"to": "cast", "permute": "transpose", "interpolate": "resize", "upsample": "resize", "cat": "concat"}
_ONNX_WORDS |= {"avgpool": "averagepool", "select": "gather", "indexselect": "gather", "repeat": "tile"}
_ONNX_WORDS |= {"unbind": "gather", "chunk": "split", "crop": "slice"}


def unconverted(layers: list[Layer], pnnx_graph: str, log: str, nodes: list[Json]) -> list[str]:
    """A leftover keeps PyTorch's dotted type, or ONNX's. That may be one of ncnn's too, but its name gives it away."""
    lines = {fields[1]: fields for line in pnnx_graph.splitlines()[2:] if len(fields := line.split()) > 4}
    left = [each for each in layers if re.search(r"\W", each.type) or re.fullmatch(rf"{each.type}_\d+", each.name)]
    ignored = set(re.findall(r"^ignore \S+ (\S+) param", log, re.MULTILINE))  # a layer that lost its settings
    left += [each for each in layers if each.name in ignored]
    return list(dict.fromkeys(_describe(layer, lines.get(layer.name), nodes) for layer in left))


def _describe(layer: Layer, fields: list[str] | None, nodes: list[Json]) -> str:
    word = re.sub(r"^.*[.:]|_|\dd$", "", layer.type).lower()
    alike = [node for node in nodes if node["type"].lower() in (word, _ONNX_WORDS.get(word))]
    shape = _result_shape(fields) if fields else None
    suspects = [node for node in alike or nodes if shape is not None and shape in node["shapes"]] or alike
    if not suspects or (not alike and len(suspects) > 3):
        return f"{layer.type} (pnnx's layer {layer.name})"
    types = " or ".join(dict.fromkeys(node["type"] for node in suspects))
    others = f" or {len(suspects) - 3} more" if len(suspects) > 3 else ""
    return f"{types} (node {' or '.join(node['name'] for node in suspects[:3])}{others})"


def _result_shape(fields: list[str]) -> list[int] | None:
    result = fields[4 + int(fields[2])]
    found = re.search(rf" #{re.escape(result)}=\(([\d,]*)\)", " ".join(fields))
    return [int(size) for size in found[1].split(",") if size] if found else None
