"""What a result was made from."""

import contextlib
import platform
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

from edgepipe import __version__
from edgepipe.engine.keys import ALL_PACKAGES, code_digest, tool_version
from edgepipe.engine.result import Outcome
from edgepipe.engine.task import Json
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.variables import as_written
from edgepipe.planning.plan import Plan


def provenance(loaded: Loaded, plan: Plan, outcomes: dict[str, Outcome]) -> dict[str, Json]:
    redact = loaded.variables.redact
    tools = sorted({tool for outcome in outcomes.values() for tool in outcome.task.needs.tools} - {ALL_PACKAGES})
    inputs = {
        where: {"source": redact(shown), "sha256": outcomes[output.task].result.outputs[output.name].content_digest}
        for where, (shown, output) in plan.sources.items()
        if outcomes[output.task].succeeded
    }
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
        "git": _git(loaded.path.parent),
        "tools": {"Python": platform.python_version()} | {tool: tool_version(tool) for tool in tools},
        "devices": {name: (outcomes[task].result.value or {}).get("facts") for name, task in plan.devices.items()},
        "inputs": inputs,
        "runners": runners,
        "compilers": sorted(filter(None, compilers)),
        "manifest": _redacted(_without_environments(as_written(loaded.nodes)), redact),
    }


def _git(folder: Path) -> Json:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    with contextlib.suppress(OSError):
        status = subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout
        if commit := re.search(rb"^# branch.oid ([0-9a-f]+)$", status, re.MULTILINE):
            return {"commit": commit[1].decode(), "modified": bool(re.search(rb"^[^#]", status, re.MULTILINE))}
    return None


def _without_environments(manifest: Json) -> Json:
    """A step's `env` is where tokens go, and --set can put one there."""
    for step in (manifest.get("steps") or {}).values():
        for name, value in (step.get("env") or {}).items():
            step["env"][name] = value if re.fullmatch(r"\$\{\w+\}", value or "") else "(not recorded)"
    return manifest


def _redacted(data: Json, redact: Callable[[str], str]) -> Json:
    if isinstance(data, dict):
        return {key: _redacted(value, redact) for key, value in data.items()}
    if isinstance(data, list):
        return [_redacted(value, redact) for value in data]
    return data and redact(data)
