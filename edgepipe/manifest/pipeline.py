"""A pipeline: manifests, overrides and sweeps that make one run."""

import glob
import itertools
import math
import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field

from edgepipe.manifest.fields import Name, OneOrMore, Section, name_from
from edgepipe.manifest.layers import nested, read_with_parents
from edgepipe.manifest.load import Loaded, complete
from edgepipe.manifest.nightly import Regression, Schedule, ScheduleField
from edgepipe.manifest.nodes import Items, ManifestError, Node, Problem, Table, Text, problem_at, table
from edgepipe.manifest.validation import validate
from edgepipe.manifest.variables import Variables
from edgepipe.manifest.variants import MAX_VARIANTS
from edgepipe.sources.source import without_credentials

MAX_EXPERIMENTS = 1000

_Choice = tuple[str, Table]  # a part of the name, and its override


class Pipeline(Section):
    name: Name | None = Field(None, description="Default: the file's stem.")
    extends: OneOrMore[str] | None = Field(None, description="Other pipelines.")
    manifests: OneOrMore[str] = Field(description="Files or globs.")
    set: dict[str, Any] = Field({}, description="Overrides for all of them. A key may be dotted.")
    matrix: dict[str, Any] = Field({}, description="For each dotted key, a list of values, or values by name.")
    regression: Regression = Field(default_factory=Regression, description="Merged into each manifest.")
    schedule: ScheduleField = Field(
        default_factory=Schedule, description="For unattended runs. The manifests' own do not count."
    )


@dataclass(frozen=True)
class Suite:
    """What one `run` works on: a pipeline's experiments, or a single manifest."""

    path: Path
    name: str
    experiments: list[Loaded]
    is_pipeline: bool

    def scope(self, experiment: Loaded) -> str:
        return f"{experiment.name}: " if self.is_pipeline else ""


def load_suite(path: Path, settings: Sequence[str] = ()) -> Suite:
    problems: list[Problem] = []
    variables = Variables()
    root = read_with_parents(path, variables, problems)
    if "manifests" not in root:
        loaded = complete(path, root, settings, variables, problems)
        return Suite(path, loaded.name, [loaded], is_pipeline=False)
    expanded = variables.expand_all(root)
    assert isinstance(expanded, Table)
    with variables.hidden_from_errors():
        pipeline, found = validate(Pipeline, expanded, expanded)
        if problems or pipeline is None:
            raise ManifestError([*problems, *(problem for _, problem in found)])
    name = pipeline.name or name_from(path.stem)
    experiments = list(_experiments(name, root, expanded, settings))
    names = [name, *(each.name for each in experiments)]
    if twice := next((each for each in names if names.count(each) > 1), None):
        message = f"two results would be named {twice}; give each manifest, and the pipeline, a `name` of its own"
        raise ManifestError([problem_at(root, ("manifests",), message)])
    return Suite(path, name, experiments, is_pipeline=True)


def _experiments(name: str, root: Table, expanded: Table, settings: Sequence[str]) -> Iterator[Loaded]:
    files, stated, matrix = list(_files(expanded)), _section(root, "set"), _section(root, "matrix")
    axes = [_choices(root, key, values) for key, values in matrix.items()]
    if len(files) * math.prod(map(len, axes)) > MAX_EXPERIMENTS:
        message = f"a pipeline may hold {MAX_EXPERIMENTS:,} experiments; shorten the lists"
        raise ManifestError([problem_at(root, ("matrix",), message)])
    # When a manifest runs alone is nothing to the pipeline.
    shared = [table([("schedule", None)], root.mark), *itertools.starmap(nested, stated.items())]
    shared.append(table([(key, root[key]) for key in root if key in ("regression", "schedule")], root.mark))
    variants = 0
    for file, choices in itertools.product(files, itertools.product(*axes)):
        problems: list[Problem] = []
        variables = Variables()
        own = read_with_parents(file, variables, problems)
        if "manifests" in own:
            raise ManifestError([problem_at(root, ("manifests",), f"{file} is a pipeline; list its manifests")])
        overlays = [*shared, *(overlay for _, overlay in choices)]
        loaded = complete(file, own, settings, variables, problems, overlays)
        if (variants := variants + len(loaded.variants)) > MAX_VARIANTS:
            message = f"a pipeline may hold {MAX_VARIANTS:,} variants in all; shorten the lists"
            raise ManifestError([problem_at(root, ("matrix",), message)])
        yield replace(loaded, name="-".join([loaded.name, *(label for label, _ in choices)]), pipeline=name)


def _section(root: Table, key: str) -> Table:
    found = root.get(key)
    return found if isinstance(found, Table) else table([], root.mark)


def _files(root: Table) -> Iterator[Path]:
    listed = root["manifests"]
    for entry in listed if isinstance(listed, Items) else [listed]:
        assert isinstance(entry, Text)
        folder, name = entry.mark.origin.folder, os.path.expanduser(entry)
        found = [name] if (folder / name).is_file() else sorted(glob.glob(name, root_dir=folder))
        if not found:
            message = f"manifests: no such file: {entry.written}; paths start from the file that names them"
            raise ManifestError([Problem(entry.mark, message)])
        yield from (Path(os.path.relpath(os.path.realpath(folder) / Path(each))) for each in found)


def _choices(root: Table, key: str, values: Node) -> list[_Choice]:
    named: dict[str, Node] = {}
    if isinstance(values, Table):
        named = {name_from(label): value for label, value in values.items()}
    elif isinstance(values, Items):
        named = {_label(each): each for each in values if isinstance(each, Text)}
    if not (isinstance(values, Table | Items) and len(named) == len(values) > 0):
        message = "expected a list of distinct plain values, or values by name, as in {small: …, large: …}"
        raise ManifestError([problem_at(root, ("matrix", key), message)])
    return [(label, nested(key, value)) for label, value in named.items()]


def _label(value: Text) -> str:
    """Of a file, its stem."""
    name = posixpath.basename(without_credentials(value).rstrip("/"))
    stem, suffix = posixpath.splitext(name)
    return name_from(stem if suffix[1:].isalpha() else name)
