"""What became of a variant, from the outcomes of its tasks."""

import statistics

from edgepipe.engine.result import Outcome, State
from edgepipe.engine.task import Json
from edgepipe.engine.tree import Tree
from edgepipe.errors import EdgepipeError, GateError, UnavailableError
from edgepipe.planning.plan import Plan
from edgepipe.planning.variants import VariantTasks
from edgepipe.results.document import Accuracy, ModelFile, Status, VariantResult
from edgepipe.results.gates import apart
from edgepipe.results.latency import is_disturbed, summarize, summarize_means
from edgepipe.runtimes.registry import runtime_named
from edgepipe.runtimes.runtime import QUANTIZED


class VariantReader:
    def __init__(self, plan: Plan, outcomes: dict[str, Outcome]) -> None:
        self._plan, self._outcomes = plan, outcomes
        self._counted: set[str] = set()

    def read(self, tasks: VariantTasks) -> VariantResult:
        variant = tasks.variant
        probe = self._plan.devices.get(variant.id) or self._plan.devices.get(variant.device)
        facts = (self._value(probe) or {}).get("facts", {})
        configured, trial = self._value(tasks.configure), self._value(tasks.trial) or {}
        status, error = self._verdict(tasks)
        result = VariantResult(
            id=variant.id,
            device=variant.device,
            device_id=facts.get("id"),
            runtime=variant.runtime,
            backend=variant.backend,
            precision=variant.precision,
            threads=configured["setup"]["threads"]
            if configured and runtime_named(variant.runtime).takes_threads(variant.backend)
            else variant.threads,
            status=status,
            error=error,
            backend_used=trial.get("backend_used"),
            runner=self._runner_kind(tasks),
            runtime_version=trial.get("runtime_version"),
            uploaded_bytes=self._uploaded(tasks),
            emulated=any((facts.get("emulated"), trial.get("emulated"), configured and not configured["timed"])),
            accuracy=self._accuracy(tasks),
        )
        if status is not Status.SKIPPED and (tree := self.model_tree(tasks)):
            digest = tree.files[runtime_named(variant.runtime).model_file].digest
            result.model = ModelFile(
                None, tree.size, digest, self._value(tasks.share) if variant.precision in QUANTIZED else 0.0
            )
        if tasks.timings and all(reports := [self._value(task) for task in tasks.timings]):
            _add_timings(result, reports, facts["cores"], variant.gates.max_latency_ms)
        elif status is Status.OK and variant.gates.max_latency_ms is not None:
            result.status, result.error = Status.UNCHECKED, "an emulator is not timed, so max_latency_ms was not judged"
        return result

    def model_tree(self, tasks: VariantTasks) -> Tree | None:
        return self._outcomes[tasks.model.task].result.outputs.get(tasks.model.name) if tasks.model else None

    def excused(self, tasks: VariantTasks) -> bool:
        """Whether it cannot run here, and the manifest allows for that."""
        if tasks.runner is None:
            return True
        device = tasks.runner.device
        if device.probe and (error := self._outcomes[device.probe].error):
            return device.settings.optional and isinstance(error, UnavailableError)
        # With no device to ask, it is the model's task that finds what the stated target lacks.
        error = self._first_error([tasks.configure, tasks.model.task if tasks.model else None])
        return tasks.variant.from_lists and isinstance(error, UnavailableError)

    def _runner_kind(self, tasks: VariantTasks) -> str | None:
        if tasks.runner and tasks.runner.bundle:
            return (self._value(tasks.runner.bundle) or {}).get("kind")
        return "python" if tasks.runner else None

    def _uploaded(self, tasks: VariantTasks) -> int:
        """In this run. A runner that variants share counts for the first of them."""
        own = {tasks.runner.check if tasks.runner else None, tasks.trial, tasks.inference, *tasks.timings}
        ran = {task for task in own - self._counted if task and self._outcomes[task].state is State.RAN}
        self._counted |= ran
        return sum((self._value(task) or {}).get("uploaded_bytes", 0) for task in ran)

    def _value(self, task: str | None) -> Json:
        return self._outcomes[task].result.value if task else None

    def _error(self, tasks: VariantTasks) -> EdgepipeError | None:
        made = (tasks.runner.bundle, tasks.model.task) if tasks.runner and tasks.model else ()
        return self._first_error([tasks.configure, tasks.trial, *made, tasks.share, tasks.gate, *tasks.timings])

    def _first_error(self, chain: list[str | None]) -> EdgepipeError | None:
        return next(filter(None, (self._outcomes[task].error for task in chain if task)), None)

    def _verdict(self, tasks: VariantTasks) -> tuple[Status, str | None]:
        error = self._error(tasks)
        if self.excused(tasks):
            return Status.SKIPPED, tasks.variant.impossible or str(error)
        if error:
            return Status.GATE_FAILED if isinstance(error, GateError) else Status.FAILED, str(error)
        if tasks.gate is None:
            return Status.UNCHECKED, None
        doubt = self._value(tasks.gate)["unchecked"]
        return Status.UNCHECKED if doubt else Status.OK, doubt

    def _accuracy(self, tasks: VariantTasks) -> Accuracy | None:
        outputs, evaluation = self._value(tasks.compare) or {}, self._plan.evaluation
        if not (evaluation and (outputs or self._value(tasks.score))):
            return None
        gates = tasks.variant.gates.outputs
        judged = [each for name, each in outputs.items() if not (name in gates and gates[name].ignore)]
        continuous = [each for each in judged if not each["discrete"]]
        classifier = self._value(evaluation.classifier)
        ranked = [outputs[classifier]] if classifier in outputs else judged
        return Accuracy(
            data="real" if evaluation.real else "random",
            samples=self._value(evaluation.samples)["count"],
            cosine=min((each["cosine"] for each in continuous or judged or outputs.values()), default=None),
            agreement=min((each["agreement"] for each in ranked if each["agreement"] is not None), default=None),
            metrics=self._value(tasks.score) or {},
            reference=self._value(evaluation.reference_score) or {},
            outputs=outputs,
        )


def _add_timings(result: VariantResult, reports: list[Json], cores: int, limit_ms: float | None) -> None:
    def each(key: str) -> list[Json]:
        return [report[key] for report in reports if report.get(key) is not None]

    def median(key: str) -> float | None:
        return statistics.median(each(key)) if each(key) else None

    result.load_ms, result.first_run_ms = median("load_ms"), median("first_run_ms")
    result.peak_memory_mb = max(each("peak_memory_mb"), default=None)
    result.idle_memory_mb = max(each("idle_memory_mb"), default=None)
    result.waiting_share = median("waiting_share")
    result.cpus, result.conditions, result.layers = reports[0].get("cpus"), each("conditions"), reports[0].get("layers")
    disturbed = is_disturbed(result.waiting_share, result.threads or 1, len(result.cpus or range(cores)))
    throttled = any(conditions["throttled"] for conditions in result.conditions)
    latency = result.latency_ms = (
        summarize_means(each("mean_ms"), each("runs"), throttled)
        if each("mean_ms")
        else summarize(each("samples_ms"), disturbed, throttled)
    )
    if limit_ms is not None and latency.median > limit_ms:
        result.status = Status.GATE_FAILED
        result.error = f"median latency {apart(latency.median, limit_ms)} ms is above {limit_ms:g} (max_latency_ms)"
