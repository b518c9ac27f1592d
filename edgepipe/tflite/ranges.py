"""The recipe's range for each tensor of a float TFLite graph."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import TaskError
from edgepipe.measure.ports import pair
from edgepipe.measure.translate import to_own
from edgepipe.quantize.fingerprints import Fingerprints, Found
from edgepipe.quantize.recipe import read_recipe
from edgepipe.runner.tensors import Sample, read_samples, write_samples
from edgepipe.tflite.graph import Graph, Tensor

MOVES_VALUES = {
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "PAD", "PADV2", "MIRROR_PAD", "SLICE", "STRIDED_SLICE"),
    *("SPLIT", "SPLIT_V", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"),
    *("MAX_POOL_2D", "AVERAGE_POOL_2D"),
}
"""Their int8 kernels write in the scale that they read."""


def _laid_out(sample: Sample, signature: Json) -> Sample:
    given = [{"name": name, "shape": list(array.shape)} for name, array in sample.items()]
    return to_own(sample, pair("inputs", given, signature["inputs"]))


def lay_out_samples(context: Context) -> Made:
    samples = (_laid_out(each, context.values["own"]) for each in read_samples(context.path("samples")))
    write_samples(target := context.folder / "samples.bin", samples)
    return Made({OUT: target})


def find_ranges(context: Context, graph: Graph) -> dict[Tensor, Found]:
    """`graph` is the task's `model`, as it is in the file."""
    prints = Fingerprints(context, read_recipe(context.path("recipe")))
    sample = _laid_out(prints.sample, graph.signature())
    try:
        interpreter = Interpreter(
            str(context.path("model")),
            experimental_preserve_all_tensors=True,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
        for each in interpreter.get_input_details():
            interpreter.set_tensor(each["index"], sample[each["name"]])
        interpreter.invoke()
    except (ValueError, RuntimeError) as error:
        raise TaskError(f"LiteRT cannot run the float model that int8 starts from: {error}") from None
    writers, found = graph.writers(), dict[Tensor, Found]()
    position = {tensor: index for index, tensor in enumerate(graph.tensors)}
    for tensor in (*graph.inputs, *writers):
        if tensor.dtype == "float32" and (known := prints.find(interpreter.get_tensor(position[tensor]))):
            found[tensor] = known
        elif (op := writers.get(tensor)) and op.kind in MOVES_VALUES and op.inputs[0] in found:
            found[tensor] = found[op.inputs[0]]  # a step inside what is one layer in ONNX, such as its padding
    return found
