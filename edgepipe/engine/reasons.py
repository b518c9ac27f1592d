"""Remembers what each task last ran with, to say why it will run again."""

from pathlib import Path

from edgepipe.engine.files import read_json, write_json
from edgepipe.engine.job import Job
from edgepipe.engine.task import Json
from edgepipe.errors import some_of


class Journal:
    def __init__(self, keys_file: Path, details_file: Path) -> None:
        # Two files, so that a run that changes nothing reads only the small one.
        self._keys_file, self._details_file = keys_file, details_file
        self._keys: dict[str, str] = read_json(keys_file) or {}
        self._details: dict[str, Json] | None = None
        self._new: dict[str, Job] = {}

    def record(self, job: Job) -> None:
        if job.task.cacheable and self._keys.get(job.task.id) != job.key:
            self._new[job.task.id] = job

    def save(self, staging: Path) -> None:
        if self._new:
            details = {task_id: _details(job) for task_id, job in self._new.items()}
            write_json(self._details_file, self._earlier() | details, staging)
            write_json(self._keys_file, self._keys | {task_id: job.key for task_id, job in self._new.items()}, staging)

    def why(self, job: Job) -> tuple[str, ...]:
        if not job.task.cacheable:
            return ("it is never cached",)
        if self._keys.get(job.task.id) == job.key:
            return ("its result is no longer in the cache",)
        before = self._earlier().get(job.task.id)
        return _differences(before, _details(job)) if before else ("it has not been built before",)

    def _earlier(self) -> dict[str, Json]:
        if self._details is None:
            self._details = read_json(self._details_file) or {}
        return self._details


def _details(job: Job) -> Json:
    files = {
        name: {path: blob.digest[:12] + "x" * blob.executable for path, blob in tree.files.items()}
        for name, tree in job.inputs.items()
    }
    return job.fingerprint | {"inputs": files}


def _changed(before: dict[str, Json], after: dict[str, Json]) -> list[str]:
    return [name for name in before | after if before.get(name) != after.get(name)]


def _differences(before: Json, after: Json) -> tuple[str, ...]:
    reasons = []
    for name in _changed(before["inputs"], after["inputs"]):
        files = _changed(before["inputs"].get(name, {}), after["inputs"].get(name, {}))
        reasons.append(f"input {name} changed ({some_of(files, 3)})")
    reasons += [f"setting {name} changed" for name in _changed(before["params"], after["params"])]
    reasons += [f"{name} changed" for name in _changed(before["values"], after["values"])]
    reasons += [
        f"{name} changed from {before['tools'].get(name, 'unused')} to {after['tools'].get(name, 'unused')}"
        for name in _changed(before["tools"], after["tools"])
    ]
    if (before["code"], before["function"]) != (after["code"], after["function"]):
        reasons.append("edgepipe itself changed")
    return tuple(reasons) or ("the order or the names of its inputs changed",)
