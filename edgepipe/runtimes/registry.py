"""Finds runtimes by their folders."""

import functools
import importlib
import pkgutil

from edgepipe import runtimes
from edgepipe.runtimes.runtime import Runtime

# Unoptimised, so that ONNX Runtime's own fusions are checked too.
REFERENCE = {
    "runtime": "onnxruntime",
    "backend": "cpu",
    "precision": "fp32",
    "threads": None,
    "cores": None,
    "options": {"optimization": "none", "session": {}},
}


@functools.cache
def runtime_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(runtimes.__path__) if module.ispkg]


def find_runtime(name: str) -> Runtime | None:
    return runtime_named(name) if name in runtime_names() else None


def runtime_named(name: str) -> Runtime:
    runtime: Runtime = importlib.import_module(f"{runtimes.__name__}.{name}.runtime").RUNTIME
    return runtime
