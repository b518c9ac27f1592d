"""Loads a new model on its device, and finds what the runtime makes of it."""

import json
import pkgutil
import re

from edgepipe.engine.context import Context, HostContext, read_log
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
from edgepipe.measure.jobs import run_job
from edgepipe.models.plugins import PLUGINS, plugins_in
from edgepipe.runtimes.registry import runtime_named
from edgepipe.runtimes.runtime import QUANTIZED

OPTIONS_FILE = "options.json"
TRACE = "trace"
_SOFTWARE_GPU = re.compile(r"Selected adapter: .*adapterType=CPU")  # WebGPU says so only in its log


def try_model(context: HostContext) -> Made:
    """Writes the settings that go with the model's file wherever it is deployed."""
    setup = context.values["configured"]["setup"]
    finished = run_job(context, trace=setup["precision"] in QUANTIZED)
    options = {
        "runtime": context.params["runtime"],
        "precision": setup["precision"],
        "threads": setup["threads"],
        "settings": finished.report["settings"],
        **({PLUGINS: plugins} if (plugins := plugins_in(context.inputs["model"])) else {}),
        **context.values["signature"],
    }
    target = context.folder / OPTIONS_FILE
    target.write_text(json.dumps(options, indent=2) + "\n")
    value = {key: finished.report[key] for key in ("backend_used", "runtime_version", "uploaded_bytes")}
    value["emulated"] = bool(options["settings"].get("emulated") or _SOFTWARE_GPU.search(read_log(context.folder)))
    value["notes"] = finished.report.get("notes", [])
    return Made({OUT: target, TRACE: finished.folder}, value)


def count_int8(context: Context) -> Made:
    """The share of multiply-accumulates in int8, or None where the trace does not show it."""
    runtime = runtime_named(context.params["runtime"])
    model = context.readable("model", runtime.model_file)
    counts = runtime.count_macs and pkgutil.resolve_name(runtime.count_macs)(context.copy(TRACE), model)
    if counts and not counts[0]:
        raise TaskError(
            f"{runtime.name} runs none of this model's multiplications in int8, so its numbers would be those "
            "of float. It may have no int8 form of these layers. Check `keep_float`, or ask for fp32 only."
        )
    return Made(value=counts[0] / counts[1] if counts else None)
