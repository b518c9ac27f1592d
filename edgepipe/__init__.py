"""From a trained model to checked, measured results on edge runtimes."""

import importlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgepipe.api import build, export_project, plan, predict, run
    from edgepipe.engine.observer import Observer
    from edgepipe.errors import EdgepipeError, InputError
    from edgepipe.results.document import Document, PipelineRun, Status, Verdict

__version__ = "0.1.0"
__all__ = [
    "Document",
    "EdgepipeError",
    "InputError",
    "Observer",
    "PipelineRun",
    "Status",
    "Verdict",
    "build",
    "export_project",
    "plan",
    "predict",
    "run",
]

NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

# ONNX Runtime reads its switch while it loads, so this must precede every import of it.
os.environ.update(NO_TELEMETRY)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """On demand, since a board gets this file with the runner alone."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (importlib.import_module(f"{__name__}.{each}") for each in ("errors", "results.document", "api"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))
