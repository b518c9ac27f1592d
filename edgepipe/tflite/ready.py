"""Takes in the user's own TFLite file."""

import collections
import math
import shutil
import struct

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError
from edgepipe.models.formats import why_unreadable
from edgepipe.tflite.graph import Graph
from edgepipe.tflite.operators import int8_macs
from edgepipe.tflite.tasks import MODEL_FILE


def adopt(context: Context) -> Made:
    name, path = context.inputs["model"].root, context.path("model")
    try:
        with open(path, "rb") as file:
            if file.read(8)[4:] != b"TFL3":
                raise ValueError
        graph = Graph(path)
    except (struct.error, ValueError, IndexError, TypeError, KeyError):
        raise why_unreadable(name, path, "a TFLite model") from None
    signature = graph.signature()
    for port in (*signature["inputs"], *signature["outputs"]):
        if port["dtype"] in ("string", "resource", "variant", "float16", "complex64"):
            raise InputError(f"{name}: {port['name']} is of type {port['dtype']}; export it with float32 or integers")
    quantized = any(each.is_quantized and each.dtype != "float32" for each in graph.tensors)
    if any(each.is_quantized and each.dtype == "int16" for each in graph.tensors):
        raise InputError(f"{name} has 16-bit activations, which edgepipe does not measure in TFLite; use int8 or float")
    if quantized and (unsized := next((each.name for each in graph.inputs if each.is_open), None)):
        raise InputError(
            f"{name} leaves the size of {unsized} open, and edgepipe cannot set it; export it with a fixed one"
        )
    (target := context.folder / MODEL_FILE).parent.mkdir()
    shutil.copyfile(path, target)
    facts = {
        # Weights that are only stored in int8, and widened on loading, leave the arithmetic in float.
        "precision": "int8" if quantized and (graph.has_subgraphs or int8_macs(graph)[0]) else "fp32",
        "is_float": not quantized,
        "operators": dict(collections.Counter(op.kind for op in graph.ops).most_common()),
        "parameters": sum(math.prod(each.shape) for each in graph.tensors if each.data is not None),
    }
    return Made({OUT: target.parent}, signature | facts)
