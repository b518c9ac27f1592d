"""Compiles the quantized model to a context binary for one chip, and to a DLC."""

import json

from edgepipe.engine.children import python_module
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError, TaskError, some_of
from edgepipe.runtimes.runtime import BESIDE

_OURS = ("soc_model", "htp_arch", "backend_path", "backend_type")


def convert(context: Context) -> Made:
    args = context.params["args"]
    stated = {key: value for key, _, value in (arg.partition("=") for arg in args)}
    if wrong := next((key for key, value in stated.items() if not value or key in _OURS), None):
        raise InputError(
            f"convert.args: QNN takes options as KEY=VALUE, and the chip from `target.soc`; remove {wrong}"
        )
    settings = {"soc_model": str(context.values["soc_model"]), **stated}
    # ONNX Runtime names the compiled graph after a hash of this path.
    source = (context.copy("model") / "model.onnx").relative_to(context.folder)
    job = {"source": str(source), "settings": settings, "macs": context.values["macs"]}
    (job_file := context.folder / "job.json").write_text(json.dumps(job))
    shown = " ".join(["compile", *map("=".join, settings.items())])
    context.run("QNN's compiler", [*python_module(f"{__package__}.converter"), str(job_file)], shown=shown)
    if (lacking := context.folder / "lacking.txt").exists():
        raise TaskError(
            f"QNN turns down {some_of(lacking.read_text(encoding='utf-8').splitlines(), 4)}, which would run on the "
            "CPU. End the model earlier with `model.outputs`. A layer that was kept in float needs a chip with fp16; "
            "`quantize: minmax` keeps none at the end."
        )
    return Made({OUT: context.folder / "model", BESIDE: context.folder / "beside"})
