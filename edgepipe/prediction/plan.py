"""The graph for `predict`: each variant as `run` makes it, on the user's files."""

from collections.abc import Sequence
from dataclasses import replace

from edgepipe.engine.task import Needs, Output, Process, Task, Value
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.ready import Ready
from edgepipe.manifest.variants import Variant, select_variants
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.planning.data import plan_samples
from edgepipe.planning.devices import plan_device
from edgepipe.planning.evaluation import decoding
from edgepipe.planning.model import plan_model
from edgepipe.planning.plan import Plan, Planner
from edgepipe.planning.pools import plan_variant_runners
from edgepipe.planning.steps import plan_steps
from edgepipe.planning.variants import VariantTasks, plan_answers, plan_variant
from edgepipe.planning.vendors import require_sdks
from edgepipe.prediction.inputs import INPUT_FILES, plan_inputs
from edgepipe.sources.source import Source


class PredictionPlanner(Planner):
    def __init__(self, loaded: Loaded, vault: Vault, only: Sequence[str], sources: list[Source], draws: bool) -> None:
        self._sources, self._draws = sources, draws
        self.answers: dict[str, str] = {}  # by variant
        super().__init__(loaded, vault, True, only)

    def _complete(self, all_variants: list[Variant], ready: Ready | None) -> list[Task]:
        builder, manifest = self._builder, self._builder.manifest
        assert manifest.model
        chosen = select_variants(all_variants, self._only)
        possible = [each for each in chosen if not each.impossible]
        if not possible:
            raise InputError(f"{chosen[0].id}: {chosen[0].impossible}")
        if not self._only:
            chosen = possible = [min(possible, key=lambda each: manifest.devices[each.device].optional)]
        require_sdks(builder, [(each.label, each.runtime) for each in possible])
        plan_model(builder, manifest.model, ready)
        self.samples = plan_samples(builder, "prepare the inputs", Output(plan_inputs(builder, self._sources)), crops=1)
        devices = {each.device: plan_device(builder, each.device, manifest.devices[each.device]) for each in possible}
        runners = plan_variant_runners(builder, devices, chosen, all_variants)
        variants = [
            VariantTasks(each) if each.impossible else plan_variant(builder, each, runners[each.id], None)
            for each in chosen
        ]
        self.answers = {each.variant.id: self._plan_answers(each) for each in variants if each.model}
        probes = {name: device.probe for name, device in devices.items() if device.probe}
        steps = plan_steps(builder, everything=False)
        self.plan = Plan(False, variants, None, probes, steps, builder.sources, builder.noting, ready)
        return self._tasks()

    def _plan_answers(self, tasks: VariantTasks) -> str:
        builder = self._builder
        outputs = plan_answers(builder, tasks, self.samples)
        decode = Task(
            f"decode the answers of {tasks.variant.id}",
            f"{__package__}.answers:decode",
            inputs={"outputs": outputs} | ({"files": Output(INPUT_FILES)} if self._draws else {}),
            needs=Needs(Process.SHARED, memory_mb=100, tools=("numpy", "Pillow")),
        )
        return builder.add(answering(builder, decode, self.samples))


def answering(builder: Builder, task: Task, samples: str) -> Task:
    """As `decoding`, for a task that shows scores and does not only rank them."""
    model = builder.manifest.model
    if model and model.task.name == "classification" and not model.task.activation:
        find = Task(
            "tell logits from probabilities",
            "edgepipe.tasks.activations:find_activations",
            inputs={"model": Output(MODEL)},
            values={"model": Value(MODEL)},
            needs=Needs(Process.SHARED, memory_mb=100, copies={"model": 2}, tools=("onnx",)),
        )
        task = replace(task, values=task.values | {"activations": Value(builder.add(find))})
    return decoding(builder, task, samples)
