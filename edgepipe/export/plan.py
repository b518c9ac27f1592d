"""The graph for `export`: one variant on the native runner, its gates, and its answers for the golden samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgepipe.data.kinds import IMAGES
from edgepipe.engine.result import Outcome
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.task import Json, Kind, Needs, Output, Process, Task, Value
from edgepipe.engine.tree import Tree
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError, UnavailableError, some_of
from edgepipe.manifest.devices import LOCAL, Device
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.ready import Ready
from edgepipe.manifest.variants import Variant, select_variants
from edgepipe.models.tasks import MODEL
from edgepipe.planning.data import (
    EVALUATION_FILES,
    input_settings,
    one_random_sample,
    own_preprocess,
    plan_samples,
    preprocess_spec,
)
from edgepipe.planning.devices import RunnerTasks, plan_device, plan_runners
from edgepipe.planning.evaluation import place_reference, plan_evaluation
from edgepipe.planning.model import plan_model
from edgepipe.planning.plan import Plan, Planner
from edgepipe.planning.steps import plan_steps
from edgepipe.planning.variants import VariantTasks, plan_answers, plan_variant
from edgepipe.planning.vendors import require_sdks
from edgepipe.prediction.inputs import plan_inputs
from edgepipe.prediction.plan import answering
from edgepipe.results.document import Status, VariantResult
from edgepipe.results.variants import VariantReader
from edgepipe.runtimes.registry import runtime_named
from edgepipe.sources.source import Source
from edgepipe.toolchains.choice import NATIVE

GOLDEN_SAMPLES = 2
_ON_HOST = Needs(Process.SHARED, memory_mb=100, tools=("numpy", "Pillow"))


@dataclass(frozen=True)
class Described:
    """What the project needs to know of the model."""

    ports: Json  # the file's signature
    inputs: Json  # as golden.py's `settle_inputs` gives them
    decoded: Json  # as its `settle_task` gives it
    golden: Output


class ExportPlanner(Planner):
    """After the first tasks, `judge` and `describe` run the rest."""

    def __init__(self, loaded: Loaded, vault: Vault, only: Sequence[str], samples: list[Source]) -> None:
        self._samples = samples
        super().__init__(loaded, vault, True, only)

    def _complete(self, all_variants: list[Variant], ready: Ready | None) -> list[Task]:
        builder, manifest = self._builder, self._builder.manifest
        assert manifest.model
        self.variant, self._ready = _the_one(select_variants(all_variants, self._only)), ready
        require_sdks(builder, [(self.variant.label, self.variant.runtime)])
        self._evaluation = plan_evaluation(builder, manifest.model, plan_model(builder, manifest.model, ready))
        # The gates must judge the adapter and the libraries that will ship.
        settings = manifest.devices[self.variant.device].model_copy(update={"runner": NATIVE})
        self._device = plan_device(builder, self.variant.device, settings)
        plan_steps(builder, everything=False)
        return self._tasks()

    def judge(self, scheduler: Scheduler) -> VariantResult:
        """A stated target stands in for a device that is absent. Then this machine judges the model, if it can."""
        builder, variant, device = self._builder, self.variant, self._device
        self._scheduler, error = scheduler, scheduler.outcomes[str(device.probe)].error
        self.absence = error if device.settings.target and isinstance(error, UnavailableError) else None
        device = replace(device, probe=None, pool=None) if self.absence else device
        runner = plan_runners(builder, {variant.device: device}, [variant])[variant.device, variant.label]
        self.tasks = plan_variant(builder, variant, runner, self._evaluation)
        self.answering = self._plan_twin() if self.absence else self.tasks
        if self.answering and (self.absence or variant.gates.max_latency_ms is None):
            while self.answering.timings:
                del builder.tasks[self.answering.timings.pop()]
        self.run()
        probes = {device.name: device.probe} if device.probe else {}
        self.plan = Plan(True, [self.tasks], self._evaluation, probes, [], builder.sources, builder.noting, self._ready)
        reader = VariantReader(self.plan, scheduler.outcomes)
        if self.absence and self.answering:
            twin = reader.read(self.answering)
            if twin.status is Status.GATE_FAILED:
                return twin
            if twin.status in (Status.FAILED, Status.SKIPPED):
                self.answering = None
        return reader.read(self.tasks)

    def _plan_twin(self) -> VariantTasks | None:
        runtime, variant = runtime_named(self.variant.runtime), self.variant
        if not (runtime.adapter and runtime.takes_threads(variant.backend)):
            return None
        host = RunnerTasks(plan_device(self._builder, "this machine", Device(url=LOCAL)), variant.runtime, None)
        twin = replace(variant, id=f"{variant.id} on this machine", cores=None)
        return plan_variant(self._builder, twin, host, self._evaluation)

    def describe(self) -> Described:
        builder, evaluation = self._builder, self._evaluation
        assert self.tasks.model
        if self.answering and not evaluation.reference:
            trusted = plan_answers(builder, self.answering, evaluation.samples)
        elif evaluation.reference:
            trusted = Output(evaluation.reference)
        else:
            raise UnavailableError(
                f"{self.absence}\nWithout a float reference, only the device can give golden outputs."
            )
        ports = Task(
            f"match the ports of {self.variant.id}",
            "edgepipe.measure.ports:match_ports",
            Kind.PROBE,
            values={"canonical": Value(MODEL), "own": Value(self.tasks.model.task)},
        )
        settling = self._inputs_task()
        builder.add(ports, settling)
        signature, inputs = self.value(ports.id), self.value(settling.id)
        golden, samples = self._plan_golden(Output(settling.id) if inputs["takes_images"] else None)
        task = Task(
            "settle the task",
            f"{__package__}.golden:settle_task",
            params={"size": next((each["image"]["final"] for each in inputs["inputs"] if each["image"]), None)},
            inputs={"trusted": trusted, "outputs": golden.inputs["outputs"]},
            after=(golden.id,),
            needs=_ON_HOST,
        )
        return Described(
            signature, inputs, self.value(builder.add(answering(builder, task, samples))), Output(golden.id)
        )

    def _inputs_task(self) -> Task:
        builder, preprocess = self._builder, self._builder.manifest.preprocess
        kind = {"kind": Value(EVALUATION_FILES, "kind")} if self._evaluation.real else {}
        return Task(
            "settle the preprocessing",
            f"{__package__}.golden:settle_inputs",
            params={
                "inputs": input_settings(builder),
                "preprocess": preprocess_spec(preprocess),
                "own_function": bool(preprocess and preprocess.function),
                "count": GOLDEN_SAMPLES,
            },
            values={"inputs": Value(MODEL, "inputs"), **kind, **own_preprocess(builder)},
            needs=_ON_HOST,
        )

    def _plan_golden(self, drawn: Output | None) -> tuple[Task, str]:
        """The user's data sets stay out of the project: the samples are drawn or random, unless some are given."""
        builder, name = self._builder, "the golden samples"
        files = Output(plan_inputs(builder, self._samples)) if self._samples else drawn
        if files:
            samples = plan_samples(builder, f"prepare {name}", files, crops=1)
        else:
            one = builder.tasks[one_random_sample(builder)]
            samples = builder.add(replace(one, id=f"make {name}", params=one.params | {"count": GOLDEN_SAMPLES}))
        if (tasks := self.answering) and tasks.placement:
            placement = replace(tasks.placement, name=f"{tasks.variant.id} on {name}")
            outputs = plan_answers(builder, replace(tasks, placement=placement), samples)
        else:
            reference = place_reference(builder, f"the float reference on {name}", MODEL)
            outputs = Output(builder.add(reference.inference(Output(samples))))
        has_pictures = drawn and files and self.value(files.task)["kind"] == IMAGES
        inputs = {"samples": Output(samples), "outputs": outputs} | ({"files": files} if has_pictures and files else {})
        task = Task(f"write {name}", f"{__package__}.golden:write_golden", inputs=inputs, needs=_ON_HOST)
        builder.add(task)
        return task, samples

    def run(self, *more: Task) -> None:
        self._builder.tasks |= {task.id: task for task in more}
        plan_steps(self._builder, everything=False)
        self._scheduler.run(self._tasks())

    def value(self, task: str) -> Json:
        return self._finished(task).result.value

    def tree(self, output: Output) -> Tree:
        return self._finished(output.task).result.outputs[output.name]

    def _finished(self, task: str) -> Outcome:
        """Runs what has been planned so far, and raises the task's error."""
        self.run()
        if error := self._scheduler.outcomes[task].error:
            raise type(error)(self._builder.loaded.variables.redact(str(error)))
        return self._scheduler.outcomes[task]


def _the_one(chosen: list[Variant]) -> Variant:
    possible = [each for each in chosen if not each.impossible]
    if not possible:
        raise InputError(f"{chosen[0].id}: {chosen[0].impossible}")
    if len(possible) > 1:
        raise InputError(
            f"export takes one variant; choose it with --only, from {some_of(each.id for each in possible)}"
        )
    runtime = runtime_named(possible[0].runtime)
    if not (runtime.sdk or runtime.name == "snpe"):
        raise InputError(f"{runtime.name} has no C++ adapter, so it cannot be exported; choose another runtime")
    return possible[0]
