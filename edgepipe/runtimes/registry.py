"""Finds runtimes by their folders."""

import functools
import importlib
import pkgutil

from edgepipe import runtimes
from edgepipe.runtimes.runtime import ReadyFormat, Runtime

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


def readers_of(kind: str) -> dict[str, ReadyFormat]:
    """By runtime."""
    formats = {name: runtime_named(name).ready for name in runtime_names()}
    return {name: ready for name, ready in formats.items() if ready and ready.name == kind}


def adopter_of(kind: str) -> str:
    return next(iter(readers_of(kind).values())).adopt
