"""Takes in the user's own .mnn file."""

import shutil
import struct

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError
from edgepipe.models.formats import why_unreadable
from edgepipe.runtimes.mnn.network import read_network


def adopt(context: Context) -> Made:
    name, path = context.inputs["model"].root, context.path("model")
    try:
        network = read_network(path)
        if not (network.inputs and network.outputs):
            raise ValueError
    except (struct.error, ValueError, IndexError, TypeError, AssertionError):
        raise why_unreadable(name, path, "an MNN model") from None
    (target := context.folder / "model").mkdir()
    shutil.copyfile(path, target / "model.mnn")
    if "weights" in context.inputs:
        shutil.copyfile(context.path("weights"), target / "model.mnn.weight")
    if network.external_bytes > (context.inputs["weights"].size if "weights" in context.inputs else 0):
        raise InputError(f"{name} keeps weights in a second file, which is missing or cut short; set `model.weights`")
    value = {
        "inputs": network.inputs,
        "outputs": [{"name": each, "dtype": "float32", "shape": None} for each in network.outputs],
        "precision": "int8" if network.is_quantized else "fp32",
    }
    return Made({OUT: target}, value)
