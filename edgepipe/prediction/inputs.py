"""The files that the user asks about."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from edgepipe.data.kinds import sort_files
from edgepipe.data.listing import listing_tasks
from edgepipe.data.selection import merged
from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT, Kind, Task
from edgepipe.engine.tree import Tree
from edgepipe.errors import InputError, some_of, unknown
from edgepipe.planning.builder import Builder
from edgepipe.sources.local import missing
from edgepipe.sources.source import Scheme, Source, parse_source, without_credentials
from edgepipe.sources.tasks import fetch

INPUT_FILES = "gather the inputs"


def read_sources(inputs: Sequence[str | Path]) -> list[Source]:
    if not inputs:
        raise InputError("name at least one photo or tensor to predict")
    sources = []
    for text in map(str, inputs):
        if not text:
            raise InputError("an input's name is empty")
        try:
            source = parse_source(text, Path.cwd(), without_credentials(text))
        except ValueError as error:
            raise InputError(f"{without_credentials(text)}: {error}") from None
        if source.scheme is Scheme.PATH and (reason := missing(source)):
            raise InputError(reason.removesuffix("; paths start from the file that names them"))
        sources.append(source)
    return sources


def plan_inputs(builder: Builder, sources: list[Source]) -> str:
    steps, preprocess = builder.manifest.steps, builder.manifest.preprocess
    own_function = bool(preprocess and preprocess.function)
    inputs = {}
    for position, source in enumerate(sources):
        if source.scheme is Scheme.STEP:
            known = [f"{name}/{output}" for name, step in steps.items() for output in step.outputs]
            if source.location not in known:
                raise InputError(unknown("output of a step", source.location, known))
        # To the user's function, a CSV file may be a sample and no list.
        inputs[str(position)] = builder.source(("inputs", position), source, fetch if own_function else listing_tasks)
    task = Task(INPUT_FILES, f"{__name__}:gather", Kind.PROBE, {"own_function": own_function}, inputs=inputs)
    return builder.add(task, notes=True)


def gather(probe: Probe) -> Result:
    """The value's `order` has, for each file as given: which input it came from, its path in that, and its sample."""
    trees = [probe.inputs[str(position)] for position in range(len(probe.inputs))]
    found = [sort_files(tree.root, tree.files, any_kind=probe.params["own_function"]) for tree in trees]
    if len({each.kind for each in found}) > 1 and not probe.params["own_function"]:
        raise InputError("the inputs hold both images and tensors; give one kind at a time")
    files = merged(
        Tree(tree.root, {name: tree.files[name] for name in each.samples})
        for tree, each in zip(trees, found, strict=True)
    )
    samples = {(posixpath.basename(name), files[name]): number for number, name in enumerate(sorted(files))}
    order = [
        [position, name.partition("/")[2], samples[posixpath.basename(name), tree.files[name]]]
        for position, (tree, each) in enumerate(zip(trees, found, strict=True))
        for name in each.samples
    ]
    skipped = [name for each in found for name in each.skipped]
    notes = [f"skipped, as no inputs: {some_of(skipped, 3)}"] * bool(skipped)
    chosen = Tree("samples", {f"samples/{name}": blob for name, blob in files.items()})
    return Result({OUT: chosen}, {"kind": found[0].kind, "order": order, "notes": notes})
