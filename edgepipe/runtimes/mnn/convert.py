"""Runs MNN's converter, in a folder of its own: two that share one corrupt each other's weights."""

import json
import re
import uuid
from collections.abc import Sequence

from edgepipe.engine.children import python_module
from edgepipe.engine.context import Context, read_log
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.engine.tree import digest_of
from edgepipe.errors import CUT, TaskError


def convert(context: Context) -> Made:
    return run_converter(context, "ONNX", "model.onnx", context.params["args"])


def run_converter(
    context: Context, framework: str, file: str, args: Sequence[str] = (), steps: Sequence[Json] = ()
) -> Made:
    source = context.copy("model") / file
    target = context.folder / "model" / "model.mnn"
    target.parent.mkdir()
    # Left to itself, the converter stamps a random id, and no two outputs are the same.
    model_id = uuid.UUID(digest_of([context.inputs["model"].digest, args, steps])[:32])
    settings = context.folder / "compression.json"
    settings.write_text(json.dumps({"version": "0.0.0", "mnn_uuid": str(model_id), "algo": steps}))
    files = ["--modelFile", str(source), "--MNNModel", str(target), "--compressionParamsFile", str(settings)]
    argv = ["-f", framework, *files, "--bizCode", "edgepipe", *args]
    context.run(
        "MNN's converter",
        [*python_module(f"{__package__}.converter"), *argv],
        shown=f"mnnconvert -f {framework} {' '.join(args)}",
    )
    if not target.exists():  # its exit status is 0 all the same
        if types := re.findall(r"ONNX::(\w+)", read_log(context.folder).partition("Op Not Support")[2]):
            nodes = context.folder / "lacking.txt"
            context.run(
                "finding the nodes", [*python_module(f"{__package__}.lacking"), str(source), str(nodes), *types]
            )
            raise TaskError(f"MNN lacks {nodes.read_text(encoding='utf-8')}; {CUT}")
        raise context.failure("MNN's converter wrote no model")
    return Made({OUT: target.parent})
