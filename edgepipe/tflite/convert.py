"""Runs onnx2tf, on a copy: it rewrites its input."""

import shlex

from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.steps.environments import environment, tool_variables
from edgepipe.tflite.tasks import PYTHON

# The canonical model is simplified and named already. TFLite's own LSTM would carry its state to the next sample.
_ALWAYS = ("--not_use_onnxsim", "--not_use_opname_auto_generate", "--enable_rnn_unroll", "--non_verbose")


def convert(context: HostContext) -> Made:
    python = environment(context, context.values["packages"], PYTHON) / "bin" / "python"
    source, kept = context.copy("model"), context.values["layouts"]["kept"]
    args = ["-i", source.name, "-o", ".", *_ALWAYS, *(["-kat", *kept] if kept else []), *context.params["args"]]
    env = tool_variables() | {"TQDM_DISABLE": "1", "TMPDIR": str(context.folder)}
    context.run(
        "onnx2tf", [str(python), "-P", "-m", "onnx2tf", *args], source.parent, env, f"onnx2tf {shlex.join(args)}"
    )
    if not (target := source.with_name("model_float32.tflite")).exists():
        raise context.failure("onnx2tf wrote no model")
    return Made({OUT: target})
