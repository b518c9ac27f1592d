"""Finds runtimes by their folders, and those of other distributions by their entry points."""

import functools
import importlib
import pkgutil

from edgepipe import extensions, runtimes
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
def _own_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(runtimes.__path__) if module.ispkg]


def runtime_names() -> list[str]:
    return list(dict.fromkeys([*_own_names(), *sorted(extensions.entry_points().names)]))


def package_of(name: str) -> str:
    return f"{runtimes.__name__}.{name}" if name in _own_names() else extensions.package_of(name)


def find_runtime(name: str) -> Runtime | None:
    return runtime_named(name) if name in runtime_names() else None


@functools.cache
def runtime_named(name: str) -> Runtime:
    module = f"{package_of(name)}.runtime"
    try:
        runtime = importlib.import_module(module).RUNTIME
    except Exception as error:
        if name in _own_names():
            raise
        raise extensions.fault(name, f"{module} gives no RUNTIME ({type(error).__name__}: {error})") from None
    if not isinstance(runtime, Runtime) or runtime.name != name:
        raise extensions.fault(name, f"{module}.RUNTIME is no Runtime of that name")
    return runtime


def adapter_package(name: str) -> str:
    """Where its adapter.py and adapter.cpp are. A runtime may run through another one's."""
    adapter = runtime_named(name).adapter
    return adapter.partition(":")[0].rpartition(".")[0] if adapter else package_of(name)


def readers_of(kind: str) -> dict[str, ReadyFormat]:
    """By runtime."""
    formats = {name: runtime_named(name).ready for name in runtime_names()}
    return {name: ready for name, ready in formats.items() if ready and ready.name == kind}


def adopter_of(kind: str) -> str:
    return next(iter(readers_of(kind).values())).adopt
