"""Custom operators: for the canonical model on this machine, and for each variant on its device."""

import dataclasses

from edgepipe.engine.task import Kind, Output, Task, Value
from edgepipe.manifest.devices import LOCAL, Device
from edgepipe.manifest.variants import Variant
from edgepipe.models.plugins import PLUGINS
from edgepipe.planning.builder import Builder
from edgepipe.planning.devices import DeviceTasks, choice_of_runner, plan_device
from edgepipe.runtimes.registry import REFERENCE

_REPLACE = "edgepipe.models.plugins:replace_plugins"


def plan_host_plugins(builder: Builder) -> Output | None:
    label = _reference_label(builder)
    return _plan_libraries(builder, plan_device(builder, "this machine", Device(url=LOCAL)), label) if label else None


def without_plugins(builder: Builder, model: Output) -> Output:
    """A float model, as converters take it."""
    if not _reference_label(builder):
        return model
    return Output(builder.add(Task(f"{model.task} without plugins", _REPLACE, Kind.PROBE, inputs={"model": model})))


def with_plugins(builder: Builder, variant: Variant, device: DeviceTasks, model: Output) -> Output:
    if not builder.manifest.runtimes[variant.label].plugins:
        return model
    task = Task(
        f"add the plugins of {device.name}/{variant.label} to {model.task}",
        _REPLACE,
        Kind.PROBE,
        inputs={"model": model, PLUGINS: _plan_libraries(builder, device, variant.label)},
        values={"signature": Value(model.task)},
    )
    return Output(builder.add(task))


def _reference_label(builder: Builder) -> str | None:
    """The first, since two labels may hold rival builds of one operator."""
    entries = builder.manifest.runtimes.items()
    labels = (label for label, each in entries if each.plugins and (each.runtime or label) == REFERENCE["runtime"])
    return next(labels, None)


def _plan_libraries(builder: Builder, device: DeviceTasks, label: str) -> Output:
    entry = builder.manifest.runtimes[label]
    sources = {
        str(index): builder.source(("runtimes", label, "plugins", index), source)
        for index, source in enumerate(entry.plugins or ())
    }
    runner = choice_of_runner(builder, device, label, entry.runtime or label)
    task = dataclasses.replace(
        runner,
        id=f"choose the plugins for {device.name}/{label}",
        function="edgepipe.toolchains.plugins:choose_plugins",
        params=runner.params | {"sources": {name: [each.task, each.name] for name, each in sources.items()}},
        inputs=sources,
    )
    return Output(builder.add(task))
