"""From a trained model to checked, measured results on edge runtimes."""

import importlib
import os

TYPE_CHECKING = False  # as typing's own, which is slow to import
if TYPE_CHECKING:
    from edgepipe.api import *  # noqa: F403

__version__ = "0.1.0"

NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

# ONNX Runtime reads its switch while it loads, so this must precede every import of it.
os.environ.update(NO_TELEMETRY)

_API = ("run", "build", "plan", "Document", "PipelineRun", "Status", "Verdict", "EdgepipeError", "InputError")


def __getattr__(name: str) -> object:
    """On demand, since a board gets this file with the runner alone."""
    if name in _API:
        return getattr(importlib.import_module("edgepipe.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
