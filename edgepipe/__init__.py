"""From a trained model to checked, measured results on edge runtimes."""

import os

__version__ = "0.1.0"

NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

# ONNX Runtime reads its switch while it loads, so this must precede every import of it.
os.environ.update(NO_TELEMETRY)
