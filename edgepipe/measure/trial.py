"""Loads a new model on its device, and finds what the runtime makes of it."""

import json
import pkgutil

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
from edgepipe.measure.jobs import run_job
from edgepipe.runtimes.registry import runtime_named

OPTIONS_FILE = "options.json"


def try_model(context: Context) -> Made:
    """Writes the settings that go with the model's file wherever it is deployed."""
    configured = context.values["configured"]
    runtime, setup = runtime_named(configured["runtime"]), configured["setup"]
    quantized = setup["precision"] == "int8"
    finished = run_job(context, trace=quantized)
    share: float | None = 0.0
    if quantized:
        counts = pkgutil.resolve_name(runtime.count_macs)(finished.folder, finished.model)
        share = counts and counts[0] / (counts[1] or 1)
        if share == 0:
            raise TaskError(
                f"{runtime.name} runs none of this model's multiplications in int8, so its numbers would be those "
                "of float. Check `keep_float` and the runtime's options, or ask for fp32 only."
            )
    options = {
        "runtime": runtime.name,
        "precision": setup["precision"],
        "threads": setup["threads"],
        "settings": finished.report["settings"],
        **context.values["signature"],
    }
    target = context.folder / OPTIONS_FILE
    target.write_text(json.dumps(options, indent=2) + "\n")
    return Made({OUT: target}, {"int8_share": share, "backend_used": finished.report["backend_used"]})
