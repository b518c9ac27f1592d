"""The whole graph for one command."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgepipe.engine.task import Output, Task
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.nodes import ManifestError
from edgepipe.manifest.variants import select_variants
from edgepipe.planning.builder import Builder
from edgepipe.planning.devices import plan_device, plan_runners
from edgepipe.planning.evaluation import EvaluationTasks, plan_downloads, plan_evaluation
from edgepipe.planning.model import plan_model
from edgepipe.planning.steps import plan_steps
from edgepipe.planning.variants import VariantTasks, plan_variant


@dataclass(frozen=True)
class Plan:
    """The tasks, and the ids under which results will be found."""

    tasks: list[Task]
    measures: bool
    variants: list[VariantTasks]
    evaluation: EvaluationTasks | None
    devices: dict[str, str]
    steps: list[str]
    sources: dict[str, tuple[str, Output]]
    noting: list[str]


def make_plan(loaded: Loaded, vault: Vault, measures: bool, only: Sequence[str] = ()) -> Plan:
    builder, manifest = Builder(loaded, vault), loaded.manifest
    # These decide what the graph is and where results go, so they cannot wait until a task needs them.
    if early := [each for each in loaded.variables.unset if each.keys in (("name",), ("runtimes",))]:
        raise InputError("\n".join(map(str, early)))
    chosen = select_variants(loaded.variants, only)
    possible = [variant for variant in chosen if not variant.impossible]
    evaluation = None
    if manifest.model and possible:
        plan_model(builder, manifest.model)
        evaluation = plan_evaluation(builder, manifest.model) if measures else None
        if not measures:
            plan_downloads(builder)
    names = dict.fromkeys(each.device for each in possible)
    devices = {name: plan_device(builder, name, manifest.devices[name], reached=measures) for name in names}
    runners = plan_runners(builder, devices, chosen)
    variants = [
        VariantTasks(each)
        if each.impossible
        else plan_variant(builder, each, runners[each.device, each.label], evaluation)
        for each in chosen
    ]
    probes = {name: device.probe for name, device in devices.items() if device.probe}
    steps = plan_steps(builder, everything=not only)
    if builder.problems:
        raise ManifestError(builder.problems)
    tasks = list(builder.tasks.values())
    return Plan(tasks, measures, variants, evaluation, probes, steps, builder.sources, builder.noting)
