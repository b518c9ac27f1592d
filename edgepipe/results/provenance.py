"""What a result was made from."""

import os
import platform
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from edgepipe import __version__
from edgepipe.engine.keys import code_digest
from edgepipe.engine.result import Outcome
from edgepipe.engine.task import OUT, Json
from edgepipe.engine.tree import digest_of
from edgepipe.lock import BESIDE, INPUTS, TOOLS
from edgepipe.lock.entries import entries_of
from edgepipe.manifest.checks import sources_in
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.nodes import dotted
from edgepipe.manifest.schema import Manifest
from edgepipe.manifest.variables import as_written
from edgepipe.planning.data import EVALUATION_FILES
from edgepipe.planning.plan import Plan
from edgepipe.results.git import git
from edgepipe.sources.source import Scheme, split_glob


def what_was_run(loaded: Loaded, outcomes: dict[str, Outcome], only: Sequence[str]) -> dict[str, Json]:
    """The part that decides which runs can be compared."""
    entries = sorted(
        (entry for outcome in outcomes.values() for entry in entries_of(outcome)), key=lambda each: each.name
    )
    return {
        "tools": {"Python": platform.python_version()}
        | {each.name: each.value for each in entries if each.section == TOOLS},
        "inputs": {each.name: {"sha256": each.value} for each in entries if each.section == INPUTS},
        "pins": {each.name: each.value for each in entries if each.section not in (TOOLS, INPUTS)},
        "overrides": loaded.overrides,
        "evaluation": _evaluation(outcomes),
        "only": list(only),
        "pipeline": loaded.pipeline,
        "directions": _directions(loaded.manifest),
        "benchmark": loaded.manifest.benchmark.model_dump(),
    }


def provenance(
    loaded: Loaded, plan: Plan, outcomes: dict[str, Outcome], only: Sequence[str], out: Path, moved: Sequence[str]
) -> dict[str, Json]:
    redact, facts = loaded.variables.redact, what_was_run(loaded, outcomes, only)
    for place, each in facts["inputs"].items():
        each["source"] = redact(plan.sources[place][0]) if place in plan.sources else place.partition(": ")[2]
    bundles = {
        f"{each.variant.device}/{each.variant.label}": each.runner and each.runner.bundle for each in plan.variants
    }
    runners = {
        name: {part: tree.content_digest for part, tree in outcomes[task].result.outputs.items() if tree.files}
        for name, task in bundles.items()
        if task
    }
    compilers = {each.task.params.get("compiler version") for each in outcomes.values()}
    return {
        "edgepipe": {"version": __version__, "code": code_digest()},
        "git": _git(loaded, out, moved),
        **facts,
        "devices": {name: (outcomes[task].result.value or {}).get("facts") for name, task in plan.devices.items()},
        "runners": runners,
        "compilers": sorted(filter(None, compilers)),
        "manifest": _redacted(_without_secrets(as_written(loaded.nodes)), redact),
    }


def _evaluation(outcomes: dict[str, Outcome]) -> str | None:
    """A digest of the files that were chosen."""
    chosen = outcomes[EVALUATION_FILES].result.outputs.get(OUT) if EVALUATION_FILES in outcomes else None
    return digest_of(sorted(blob.digest for blob in chosen.files.values())) if chosen else None


def _git(loaded: Loaded, out: Path, moved: Sequence[str]) -> Json:
    """Dirty where the commit does not account for the run."""
    folder = loaded.path.parent
    top, _, commit = git(folder, "rev-parse", "--show-toplevel", "HEAD").rpartition("\n")
    if not commit:
        return None

    def is_in_git(path: str) -> bool:
        return bool(git(folder, "ls-files", "--", path)) and not git(folder, "ls-files", "--others", "--", path)

    changed = [Path(top, name) for name in git(Path(top), "diff", "--name-only", "-z", "HEAD").split("\0") if name]
    changed = [each for each in changed if each.suffix != ".json" or not each.is_relative_to(out.resolve())]
    # What has moved from the lock file is the commit's own doing only if git has it.
    sources = {dotted(keys): source for keys, source in sources_in(loaded.manifest)}
    moved_sources = [sources.get("model.source" if place.startswith(BESIDE) else place) for place in moved]
    outside = any(
        each is None
        or (each.scheme is Scheme.PATH and not is_in_git(os.path.join(each.location, split_glob(each.member)[0])))
        for each in moved_sources
    )
    return {"commit": commit, "dirty": bool(changed) or outside or not is_in_git(loaded.path.name)}


def _without_secrets(manifest: Json) -> Json:
    """A step's `env` and a webhook's address are where tokens go, and --set can put one there."""
    for step in (manifest.get("steps") or {}).values():
        for name, value in (step.get("env") or {}).items():
            step["env"][name] = value if re.fullmatch(r"\$\{\w+\}", value or "") else "(not recorded)"
    if isinstance(schedule := manifest.get("schedule"), dict) and schedule.get("webhook"):
        schedule["webhook"] = "(not recorded)"
    return manifest


def _redacted(data: Json, redact: Callable[[str], str]) -> Json:
    if isinstance(data, dict):
        return {key: _redacted(value, redact) for key, value in data.items()}
    if isinstance(data, list):
        return [_redacted(value, redact) for value in data]
    return data and redact(data)


def _directions(manifest: Manifest) -> dict[str, int]:
    """A gate tells which way one of the user's metrics is better."""
    directions = {}
    for gates in (manifest.gates, *filter(None, (each.gates for each in manifest.runtimes.values()))):
        for name, gate in gates.metrics.items():
            higher = gate.min is not None or gate.max_drop is not None
            if higher != (gate.max is not None or gate.max_rise is not None):
                directions[name] = 1 if higher else -1
    return directions
