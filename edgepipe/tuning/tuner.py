"""Probes the devices, plans every candidate, and takes each device's search through its steps."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from edgepipe.devices.facts import Facts
from edgepipe.engine.observer import Observer, Relay
from edgepipe.engine.result import Outcome, State
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.ready import ready_format
from edgepipe.manifest.variants import Variant
from edgepipe.models.ready import READY
from edgepipe.planning.builder import Builder
from edgepipe.planning.devices import plan_device
from edgepipe.planning.plan import Planner
from edgepipe.planning.variants import VariantTasks
from edgepipe.tuning.search import Search, shows_a_lack
from edgepipe.tuning.space import Space
from edgepipe.tuning.staged import Staged


class Tuner(Relay):
    """It stands before the real observer, so that a backend which is not there is not shown as a failure."""

    staged: Staged

    def __init__(
        self, loaded: Loaded, vault: Vault, only: Sequence[str], kept: set[tuple[str, str]], observer: Observer
    ) -> None:
        if not loaded.manifest.model:
            raise InputError(f"{loaded.path} has no model, so there is nothing to tune")
        super().__init__(observer)
        self.loaded, self._vault, self._only, self.kept = loaded, vault, only, kept
        self.searches: dict[str, Search] = {}
        self._trials: dict[str, Variant] = {}
        builder = Builder(loaded, vault)
        names = dict.fromkeys(each.device for each in loaded.variants if _may_match(each.device, only))
        self._probes = {name: str(plan_device(builder, name, loaded.manifest.devices[name]).probe) for name in names}
        # What there is to search follows from the devices' cores, and from a ready file's precision.
        reading = Planner(loaded, vault, measures=True).first if ready_format(loaded.manifest) else []
        self.first = [*builder.tasks.values(), *reading]

    def steer(self, scheduler: Scheduler) -> None:
        space = self._space(scheduler.outcomes)
        staged = self.staged = Staged(Planner(space.widened(), self._vault, True, self._only, spread=False), scheduler)
        distinct: dict[str, VariantTasks] = {}
        for each in staged.plan.variants:
            if space.admits(each.variant):
                distinct.setdefault(space.identity(each.variant), each)
        if not distinct:
            raise InputError("no variant that these devices can run is left to tune; check --only and `calibration`")
        manifest, candidates = self.loaded.manifest, distinct.values()
        self._trials = {str(each.trial): each.variant for each in candidates}
        staged.run(str(each.configure) for each in candidates)
        staged.run(staged.shared(each for each in candidates if staged.outcomes[str(each.configure)].succeeded))
        for device in dict.fromkeys(each.variant.device for each in candidates):
            own = [each for each in candidates if each.variant.device == device]
            self.searches[device] = Search(staged, manifest, own)
        for step in itertools.zip_longest(*(search.steps() for search in self.searches.values())):
            staged.run(task for tasks in step for task in tasks or ())

    def _space(self, outcomes: dict[str, Outcome]) -> Space:
        found = {name: outcomes[probe].result.value for name, probe in self._probes.items()}
        facts = {name: Facts(**value["facts"]) for name, value in found.items() if value}
        ready = outcomes[READY].result.value if READY in outcomes else None
        return Space(self.loaded, self.kept, facts, ready and ready["precision"])

    def excusing(self, outcome: Outcome) -> Outcome:
        variant = self._trials.get(outcome.task.id)
        is_lack = variant and shows_a_lack(outcome, variant, self.loaded.manifest)
        return dataclasses.replace(outcome, state=State.SKIPPED) if is_lack else outcome

    def finished(self, outcome: Outcome) -> None:
        super().finished(self.excusing(outcome))


def _may_match(device: str, patterns: Sequence[str]) -> bool:
    """A device that --only rules out by name is not even probed."""
    starts = [re.split(r"[*?\[]", pattern)[0] for pattern in patterns] or [""]
    return any(f"{device}/".startswith(start) or start.startswith(f"{device}/") for start in starts)
