"""Reads a manifest, and reports all of its problems at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgepipe.errors import InputError
from edgepipe.manifest.checks import cross_check
from edgepipe.manifest.fields import name_from
from edgepipe.manifest.layers import overridden, read_with_parents
from edgepipe.manifest.nodes import Keys, ManifestError, Node, Problem, Table, Text, follow, table
from edgepipe.manifest.schema import Manifest
from edgepipe.manifest.validation import validate
from edgepipe.manifest.variables import Variables
from edgepipe.manifest.variants import Variant, expand_variants

_HARMLESS = ("benchmark", "devices", "gates", "name", "schedule")  # to the models and their answers


@dataclass(frozen=True)
class Loaded:
    path: Path
    name: str
    manifest: Manifest
    variants: list[Variant]
    nodes: Table
    variables: Variables
    overrides: list[str]  # the keys that --set changed, where that makes the run a trial
    pipeline: str | None = None


def load_manifest(path: Path, settings: Sequence[str] = ()) -> Loaded:
    problems: list[Problem] = []
    variables = Variables()
    root = read_with_parents(path, variables, problems)
    if "manifests" in root:
        raise InputError(f"{path} is a pipeline, and this command takes one manifest; name one of its `manifests`")
    return complete(path, root, settings, variables, problems)


def complete(
    path: Path,
    root: Table,
    settings: Sequence[str],
    variables: Variables,
    problems: list[Problem],
    overlays: Sequence[Table] = (),
) -> Loaded:
    root, keys = overridden(path, root, overlays, settings, problems)
    nodes = variables.expand_all(root)
    assert isinstance(nodes, Table)
    with variables.hidden_from_errors():
        manifest = _salvage(nodes, variables, problems)
        problems += cross_check(manifest, nodes)
        variants = expand_variants(manifest, nodes, problems)
        if problems:
            raise ManifestError(problems)
    name = manifest.name or name_from(path.stem)
    return Loaded(
        path,
        name,
        manifest,
        variants,
        nodes,
        variables,
        [key for key in keys if key.partition(".")[0] not in _HARMLESS],
    )


def _salvage(nodes: Table, variables: Variables, problems: list[Problem]) -> Manifest:
    """Validate, then leave out what was wrong, so that the checks across sections can still run on the rest."""
    manifest, found = validate(Manifest, nodes, nodes)
    unset = {entry.mark: entry for entry in variables.unset}
    # A value that lacks its variable fails only the tasks that need it, later.
    problems += [problem for _, problem in found if problem.mark not in unset]
    rest = nodes
    while manifest is None:
        smaller = _without(rest, [tuple(key for _, key, _ in follow(rest, keys)) for keys, _ in found])
        rest = smaller if isinstance(smaller, Table) else table([], nodes.mark)
        manifest, found = validate(Manifest, rest, rest)
        if found and not problems:
            problems += [Problem(entry.mark, str(entry).split(": ", 1)[1]) for entry in variables.unset]
    return manifest


def _without(node: Node, paths: list[Keys]) -> Node:
    """A copy without the keys that `paths` lead to. A list goes whole, so that positions in it stay true."""
    if not isinstance(node, Table) or () in paths:
        return None
    below: dict[str | int, list[Keys]] = {}
    for path in paths:
        below.setdefault(path[0], []).append(path[1:])
    kept = [(key, _without(value, below[key]) if key in below else value) for key, value in node.items()]
    return table(
        [(key, value) for key, value in kept if key not in below or isinstance(value, Table | Text)], node.mark
    )
