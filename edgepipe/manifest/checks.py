"""Checks that span sections of a manifest.

The manifest may lack parts that were wrong. What was written is in the nodes, so that one mistake is reported once.
"""

import difflib
import graphlib
import itertools
from collections.abc import Iterable, Iterator

from edgepipe.errors import unknown
from edgepipe.manifest.nodes import MAX_PROBLEMS, Keys, Node, Problem, Table, follow, problem_at
from edgepipe.manifest.ready import ready_format
from edgepipe.manifest.schema import Manifest
from edgepipe.runtimes.registry import find_runtime, runtime_names
from edgepipe.sources.source import Scheme, Source
from edgepipe.steps.command import command_problems
from edgepipe.tasks.catalog import TASKS

Found = Iterator[tuple[Keys, str]]


def cross_check(manifest: Manifest, nodes: Table) -> list[Problem]:
    checks = (_sections, _commands, _step_sources, _step_cycles, _metrics, _sdks)
    found = itertools.islice((each for check in checks for each in check(manifest, nodes)), MAX_PROBLEMS + 1)
    return [problem_at(nodes, keys, message) for keys, message in found]


def written_at(nodes: Table, *keys: str) -> Node:
    trail = follow(nodes, keys)
    return trail[-1][2] if len(trail) == len(keys) else None


def written_keys(nodes: Table, *keys: str) -> Table | dict[str, Node]:
    node = written_at(nodes, *keys)
    return node if isinstance(node, Table) else {}


def sources_in(manifest: Manifest) -> Iterator[tuple[Keys, Source]]:
    for name, step in manifest.steps.items():
        yield from ((("steps", name, "inputs", key), source) for key, source in step.inputs.items())
    for section, data in (("calibration", manifest.calibration), ("evaluation", manifest.evaluation)):
        yield from (((section, "source", index), source) for index, source in enumerate((data and data.source) or []))
    yield from ((("metrics", name), function.source) for name, function in manifest.metrics.items())
    for name, sdks in manifest.sdks.items():
        yield from ((("sdks", name, platform, "source"), sdk.source) for platform, sdk in sdks.items())
    function = manifest.preprocess and manifest.preprocess.function
    single = {
        ("model", "source"): manifest.model and manifest.model.source,
        ("model", "weights"): manifest.model and manifest.model.weights,
        ("model", "reference"): manifest.model and manifest.model.reference,
        ("model", "classes"): manifest.model and manifest.model.classes,
        ("evaluation", "labels"): manifest.evaluation.labels,
        ("preprocess", "function"): function and function.source,
    }
    yield from ((keys, source) for keys, source in single.items() if source)


def _sections(manifest: Manifest, nodes: Table) -> Found:
    if nodes.keys() - Manifest.model_fields.keys():
        return  # what seems to be missing may be the misspelt key
    if nodes.get("model") is None and (nodes.get("runtimes") or not nodes.get("steps")):
        yield (), 'missing key "model"; a manifest needs a model or steps. `edgepipe init` writes one'
    elif nodes.get("model") is not None and not nodes.get("runtimes"):
        yield (), 'missing key "runtimes"; add a line such as `runtimes: [onnxruntime, mnn]`'
    if manifest.model and manifest.model.reference and not ready_format(manifest):
        yield ("model", "reference"), "the source is its own reference, unless it is in a runtime's format; remove this"
    has_data = nodes.get("calibration") or written_at(nodes, "evaluation", "source")
    if isinstance(nodes.get("evaluation"), Table) and nodes["evaluation"] and not has_data:
        yield ("evaluation",), 'missing key "source"; with no calibration data, there is nothing to hold out'


def _commands(manifest: Manifest, nodes: Table) -> Found:
    for name, step in manifest.steps.items():
        declared = {part: written_keys(nodes, "steps", name, part) for part in ("inputs", "outputs")}
        yield from ((("steps", name, "run"), message) for message in command_problems(step.run, declared))


def _step_sources(manifest: Manifest, nodes: Table) -> Found:
    return unknown_steps(sources_in(manifest), nodes)


def unknown_steps(sources: Iterable[tuple[Keys, Source]], nodes: Table) -> Found:
    steps = written_keys(nodes, "steps")
    for keys, source in sources:
        if source.scheme is Scheme.STEP and "${" not in source.location:
            step, output = source.location.split("/")
            if step not in steps:
                yield keys, unknown("step", step, steps)
            elif output not in (outputs := written_keys(nodes, "steps", step, "outputs")):
                yield keys, unknown(f"output of {step}", output, outputs)


def _step_cycles(manifest: Manifest, nodes: Table) -> Found:
    reads = {
        (name, source.location.split("/")[0]): key
        for name, step in manifest.steps.items()
        for key, source in step.inputs.items()
        if source.scheme is Scheme.STEP
    }
    order = graphlib.TopologicalSorter[str]()
    for name, needed in reads:
        order.add(needed, name)
    try:
        order.prepare()
    except graphlib.CycleError as error:
        ring = error.args[1]
        keys = ("steps", ring[0], "inputs", reads[ring[0], ring[1]])
        yield keys, f"these steps need each other: {' -> '.join(ring)}; remove one of the inputs"


def _sdks(manifest: Manifest, nodes: Table) -> Found:
    # A lab's file serves many manifests, so only a near miss of a name is a mistake.
    known = [*runtime_names(), *manifest.runtimes]
    for name in manifest.sdks.keys() - known:
        if difflib.get_close_matches(name.lower(), known, cutoff=0.85):
            yield ("sdks", name), unknown("runtime or label", name, known)
    for name, sdks in manifest.sdks.items():
        entry = manifest.runtimes.get(name)
        runtime = find_runtime((entry and entry.runtime) or name)
        if runtime and runtime.vendor_runner:
            sdk = sdks.get("any")
            if not sdk or sdk.source.scheme is not Scheme.PATH or sdk.source.sha256 or sdk.cmake is not None:
                yield (
                    ("sdks", name),
                    f"{runtime.name} is used where it lies; name the one folder that it is unpacked in",
                )
        elif runtime and any(sdk.python for sdk in sdks.values()):
            yield ("sdks", name), f"edgepipe runs no tool from {runtime.name}'s SDK; remove `python`"


def scores_labels(manifest: Manifest) -> bool:
    """Whether the task itself does. Labels in a photo's pixels need to know where the preprocessing put it."""
    name = manifest.model.task.name if manifest.model else "raw"
    return name == "classification" or (name != "raw" and not (manifest.preprocess and manifest.preprocess.function))


def _metrics(manifest: Manifest, nodes: Table) -> Found:
    owners = {metric: name for name, kind in TASKS.items() for metric in kind.metrics}
    built_in = TASKS[manifest.model.task.name].metrics if manifest.model else ()
    known = [*written_keys(nodes, "metrics"), *(built_in if manifest.model else owners)]
    gates = {("runtimes", label, "gates"): entry.gates for label, entry in manifest.runtimes.items() if entry.gates}
    for keys, section in [(("gates",), manifest.gates), *gates.items()]:
        for name in section.metrics.keys() - known:
            hint = f"; {name} needs `model.task: {owners[name]}`" if name in owners else ""
            yield (*keys, "metrics", name), unknown("metric", name, known) + hint
    yield from ((("metrics", name), "this name is built in") for name in manifest.metrics if name in built_in)
    if (
        manifest.model
        and manifest.evaluation.labels
        and not (scores_labels(manifest) or written_keys(nodes, "metrics"))
    ):
        remedy = "a `preprocess.function` does not say where the photo went, so add `metrics`"
        remedy = remedy if built_in else "set `model.task`, or add `metrics`"
        yield ("evaluation", "labels"), f"nothing reads the labels; {remedy}"
