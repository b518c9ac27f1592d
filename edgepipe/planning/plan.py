"""The whole graph for one command."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgepipe.engine.result import Outcome
from edgepipe.engine.task import Output, Task
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.nodes import ManifestError
from edgepipe.manifest.ready import Ready, ready_format
from edgepipe.manifest.variants import Variant, expand_variants, select_variants
from edgepipe.models.ready import READY
from edgepipe.planning.builder import Builder
from edgepipe.planning.devices import plan_device
from edgepipe.planning.evaluation import EvaluationTasks, plan_downloads, plan_evaluation
from edgepipe.planning.model import plan_model, plan_ready, read_ready
from edgepipe.planning.pools import plan_variant_runners
from edgepipe.planning.steps import plan_steps
from edgepipe.planning.variants import VariantTasks, plan_variant
from edgepipe.planning.vendors import require_sdks


@dataclass(frozen=True)
class Plan:
    """The ids under which results will be found."""

    measures: bool
    variants: list[VariantTasks]
    evaluation: EvaluationTasks | None
    devices: dict[str, str]  # probes, by name; and by variant id, that of the member of a pool which it ran on
    steps: list[str]
    sources: dict[str, tuple[str, Output]]
    noting: list[str]
    ready: Ready | None


class Planner:
    """A source in a runtime's format is read first, since its precision decides what the variants are."""

    plan: Plan

    def __init__(
        self, loaded: Loaded, vault: Vault, measures: bool, only: Sequence[str] = (), spread: bool = True
    ) -> None:
        """Without `spread`, all variants of a pool run on one of its devices."""
        self._builder, self._measures, self._only, self._spread = Builder(loaded, vault), measures, only, spread
        # These decide what the graph is and where results go, so they cannot wait until a task needs them.
        if early := [each for each in loaded.variables.unset if each.keys in (("name",), ("runtimes",))]:
            raise InputError("\n".join(map(str, early)))
        if (kind := ready_format(loaded.manifest)) and loaded.manifest.model:
            plan_ready(self._builder, loaded.manifest.model, kind)
            plan_steps(self._builder, everything=False)
            self.first = self._tasks()
        else:
            self.first = self._complete(loaded.variants, None)

    def rest(self, outcomes: dict[str, Outcome]) -> list[Task]:
        """The tasks that follow the first ones."""
        builder = self._builder
        if READY not in outcomes or not builder.manifest.model:
            return []
        ready = read_ready(builder, builder.manifest.model, outcomes[READY])
        variants = expand_variants(builder.manifest, builder.loaded.nodes, builder.problems, ready)
        self._tasks()
        return self._complete(variants, ready)

    def _tasks(self) -> list[Task]:
        if self._builder.problems:
            raise ManifestError(self._builder.problems)
        return list(self._builder.tasks.values())

    def _complete(self, all_variants: list[Variant], ready: Ready | None) -> list[Task]:
        builder, manifest, measures = self._builder, self._builder.manifest, self._measures
        chosen = select_variants(all_variants, self._only)
        possible = [variant for variant in chosen if not variant.impossible]
        require_sdks(builder, [(each.label, each.runtime) for each in possible])
        evaluation = None
        if manifest.model and possible:
            has_reference = plan_model(builder, manifest.model, ready)
            evaluation = plan_evaluation(builder, manifest.model, has_reference) if measures else None
            if not measures:
                plan_downloads(builder)
        names = dict.fromkeys(each.device for each in possible)
        devices = {name: plan_device(builder, name, manifest.devices[name], reached=measures) for name in names}
        runners = plan_variant_runners(builder, devices, chosen, all_variants if self._spread else [])
        variants = [
            VariantTasks(each) if each.impossible else plan_variant(builder, each, runners[each.id], evaluation)
            for each in chosen
        ]
        probes = {name: device.probe for name, device in devices.items() if device.probe}
        probes |= {name: str(each.device.probe) for name, each in runners.items() if each.device.pool}
        steps = plan_steps(builder, everything=not self._only)
        self.plan = Plan(measures, variants, evaluation, probes, steps, builder.sources, builder.noting, ready)
        return self._tasks()
