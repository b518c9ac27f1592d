"""Collects tasks, and what the parts of a plan share: sources, and variables that are not set."""

from collections.abc import Callable

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import Kind, Output, Task
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError, UnavailableError
from edgepipe.lock.entries import noting, noting_settings
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.nodes import Keys, Problem, dotted, problem_at
from edgepipe.manifest.schema import Manifest
from edgepipe.sources.local import missing
from edgepipe.sources.source import Scheme, Source
from edgepipe.sources.tasks import fetch
from edgepipe.toolchains.installed import InstalledSdk

Fetch = Callable[[Source, Vault, tuple[str, ...]], tuple[Output, list[Task]]]


class Builder:
    def __init__(self, loaded: Loaded, vault: Vault) -> None:
        self.loaded, self.manifest, self.vault = loaded, loaded.manifest, vault
        self.tasks = {task.id: task for task in noting_settings(loaded.nodes)}
        self.problems: list[Problem] = []
        self.sources: dict[str, tuple[str, Output]] = {}  # by the key that names each
        self.steps_read: list[str] = []
        self.noting: list[str] = []  # tasks whose value may have `notes` for the user
        self.sdks: dict[str, InstalledSdk] = {}  # by their keys under `sdks`

    def add(self, *tasks: Task, notes: bool = False) -> str:
        """Returns the id of the last."""
        for task in tasks:
            self.tasks.setdefault(task.id, task)
        if notes:
            self.noting.append(tasks[-1].id)
        return tasks[-1].id

    def guard(self, *sections: Keys, optional: bool = False) -> tuple[str, ...]:
        """For `after`: tasks that fail, one for each variable that these sections need and that is not set."""
        return tuple(
            self.refusal(f"read ${{{unset.name}}} for {dotted(unset.keys)}", str(unset), optional)
            for unset in self.loaded.variables.unset_under(*sections)
        )

    def refusal(self, task_id: str, message: str, optional: bool = False) -> str:
        """A task that fails, and so stops only what needs it."""
        params = {"message": self.vault.conceal(message), "optional": optional}
        return self.add(Task(task_id, f"{__name__}:refuse", Kind.PROBE, params))

    def source(self, keys: Keys, source: Source, tasks_for: Fetch = fetch) -> Output:
        # A short form leaves out the last keys, as in `model: ${MODEL}`.
        after = self.guard(keys) or self.guard(
            *(each.keys for each in self.loaded.variables.unset if str(each.mark) == source.where)
        )
        if source.scheme is Scheme.STEP:
            self.steps_read.append(source.location.partition("/")[0])
        elif source.scheme is Scheme.PATH and not after and (reason := missing(source)):
            self.problems.append(problem_at(self.loaded.nodes, keys, reason))
        output, tasks = tasks_for(source, self.vault, after)
        if tasks:
            self.add(*tasks)
        self.sources[dotted(keys)] = (source.shown, output)
        # What one step hands the next follows from their other inputs.
        if keys[0] in Manifest.model_fields and (keys[0], source.scheme) != ("steps", Scheme.STEP):
            self.add(noting(dotted(keys), output))
        return output


def refuse(probe: Probe) -> Result:
    raise (UnavailableError if probe.params["optional"] else InputError)(
        probe.host.vault.reveal(probe.params["message"])
    )
