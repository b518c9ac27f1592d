"""Takes in the user's own .dlc file."""

import collections
import re
import shutil

from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError, TaskError
from edgepipe.runtimes.snpe.dlc import Tensor, port_of, read_dlc, write_record
from edgepipe.runtimes.snpe.layouts import channels_last, looks_alike
from edgepipe.runtimes.snpe.tasks import MODEL_FILE
from edgepipe.runtimes.snpe.tools import Tools


def adopt(context: HostContext) -> Made:
    name, tools = context.inputs["model"].root, Tools(context)
    (target := context.folder / MODEL_FILE).parent.mkdir()
    shutil.copyfile(context.path("model"), target)
    try:
        dlc = read_dlc(tools, MODEL_FILE)
    except TaskError as error:
        raise InputError(f"{tools.sdk} cannot read {name}: {error}") from None
    preserves = re.search(r"preserve_io=\[(?!\])|--preserve_io", dlc.converter)
    moved = re.match(r"snpe-(onnx|caffe|pytorch)", dlc.converter) and not preserves

    def port(tensor: Tensor) -> Json:
        if re.search(r"[\s,]|\.\.", tensor.name):
            raise InputError(
                f'{name}: snpe-net-run cannot be given the tensor "{tensor.name}"; rename it, and convert again'
            )
        is_moved = moved and len(tensor.shape) > 3 and looks_alike(tensor.shape)
        return port_of(tensor) | ({"axes": channels_last(len(tensor.shape))} if is_moved else {})

    signature = {"inputs": list(map(port, dlc.inputs)), "outputs": list(map(port, dlc.outputs))}
    write_record(target, dlc, signature)
    operators = dict(collections.Counter(layer.kind for layer in dlc.layers).most_common())
    return Made({OUT: target.parent}, signature | {"precision": dlc.precision, "operators": operators})
