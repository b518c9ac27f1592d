"""Turns a finished graph into the results folder and its document."""

import collections
import dataclasses
import os
import re
from datetime import UTC, datetime
from pathlib import Path

from edgepipe.engine.files import write_json
from edgepipe.engine.result import Outcome, State
from edgepipe.engine.store import Store
from edgepipe.engine.task import OUT, Kind
from edgepipe.engine.tree import Blob
from edgepipe.errors import ExitCode, GateError, UnavailableError
from edgepipe.manifest.load import Loaded
from edgepipe.planning.plan import Plan
from edgepipe.planning.variants import VariantTasks
from edgepipe.quantize.recipe import EQUALISED
from edgepipe.results.document import Document, Failure, Status, StepResult, VariantResult
from edgepipe.results.latency import add_speedups
from edgepipe.results.notes import collect_notes
from edgepipe.results.provenance import provenance
from edgepipe.results.publish import Publisher, open_publisher
from edgepipe.results.variants import VariantReader
from edgepipe.runtimes.registry import runtime_named
from edgepipe.runtimes.runtime import BESIDE
from edgepipe.sources.tasks import step_id

RESULTS_FILE = "results.json"


@dataclasses.dataclass(frozen=True)
class Recorder:
    loaded: Loaded
    plan: Plan
    outcomes: dict[str, Outcome]
    folder: Path  # results/<name>

    def record(self, store: Store, started: datetime) -> Document:
        run_id = f"{started:%Y%m%d-%H%M%S}-{started.microsecond // 1000:03}{os.urandom(2).hex()}"
        run_dir = self.folder / run_id
        reader = VariantReader(self.plan, self.outcomes)
        variants = [reader.read(tasks) for tasks in self.plan.variants]
        redact = self.loaded.variables.redact
        with open_publisher(store, self.folder) as publisher:
            for tasks, result in zip(self.plan.variants, variants, strict=True):
                result.error = result.error and redact(result.error)
                self._publish_model(publisher, reader, tasks, result)
                self._publish_runner(publisher, tasks, result)
            states = collections.Counter(each.state for each in self.outcomes.values() if each.task.kind is Kind.BUILD)
            steps = [self._publish_step(publisher, name) for name in self.plan.steps]
            published = any(each.model and each.model.path for each in variants)
            document = Document(
                name=self.loaded.name,
                run_id=run_id,
                run_dir=_shown(run_dir) if self.plan.measures else None,
                started=started.isoformat(timespec="seconds"),
                exit_status=int(self._exit_status(variants)),
                tasks={state.value: states[state] for state in (State.RAN, State.CACHED, State.FAILED, State.SKIPPED)},
                variants=variants,
                speedup_baselines=add_speedups(variants),
                models_dir=_shown(self.folder / "models") if published else None,
                steps=steps,
                steps_dir=_shown(self.folder / "steps") if any(step.outputs for step in steps) else None,
                failures=self._failures(run_dir / "logs" if self.plan.measures else self.folder / "build-logs"),
                notes=[redact(note) for note in collect_notes(self.plan, self.outcomes, variants)],
                provenance=provenance(self.loaded, self.plan, self.outcomes),
                seconds=round((datetime.now(UTC) - started).total_seconds(), 2),
            )
            if self.plan.measures:
                run_dir.mkdir(exist_ok=True)
                write_json(run_dir / RESULTS_FILE, dataclasses.asdict(document), publisher.staging, indent=1)
        return document

    def _publish_model(
        self, publisher: Publisher, reader: VariantReader, tasks: VariantTasks, result: VariantResult
    ) -> None:
        tree = reader.model_tree(tasks)
        if result.status in (Status.FAILED, Status.SKIPPED) or not (tree and result.model):
            return
        model_files = {name.partition("/")[2]: blob for name, blob in tree.files.items()}
        files = model_files | (self.outcomes[tasks.trial].result.outputs[OUT].files if tasks.trial else {})
        files |= self._beside(tasks)
        device, label, *rest = result.id.split("/")
        checked = self.folder / "models" / device / label / "-".join(rest)
        # A model that nothing has proved right never takes the place of one that passed.
        unchecked = checked.with_name(f"{checked.name}.unchecked")
        if result.status is Status.GATE_FAILED:
            if publisher.holds(unchecked, model_files):
                publisher.withdraw(unchecked)
            return
        if result.status is Status.OK:
            publisher.publish(checked, files)
        if publisher.holds(folder := checked, files):
            publisher.withdraw(unchecked)
        else:
            publisher.publish(folder := unchecked, files)
        result.model.path = _shown(folder / runtime_named(result.runtime).model_file.partition("/")[2])

    def _beside(self, tasks: VariantTasks) -> dict[str, Blob]:
        assert tasks.model
        tree = self.outcomes[tasks.model.task].result.outputs.get(BESIDE)
        files = {name.partition("/")[2]: blob for name, blob in tree.files.items()} if tree else {}
        if tasks.source and tasks.source.recipe:
            made = self.outcomes[tasks.source.recipe.task].result.outputs
            files |= made[OUT].files | {
                f"float/{name.partition('/')[2]}": blob for name, blob in made[EQUALISED].files.items()
            }
        return files

    def _publish_runner(self, publisher: Publisher, tasks: VariantTasks, result: VariantResult) -> None:
        trees = self.outcomes[tasks.runner.bundle].result.outputs if tasks.runner and tasks.runner.bundle else {}
        if trees and trees["project"].files:
            folder = self.folder / "runners" / result.device / tasks.variant.label
            files = {name.partition("/")[2]: blob for name, blob in trees["project"].files.items()}
            publisher.publish(folder, files | trees["program"].files)
            result.runner_dir = _shown(folder)

    def _publish_step(self, publisher: Publisher, name: str) -> StepResult:
        outcome = self.outcomes[step_id(name)]
        result = StepResult(name, outcome.state.value)
        if outcome.result.outputs:
            folder = self.folder / "steps" / name
            files: dict[str, Blob] = {}
            for output, tree in outcome.result.outputs.items():
                path = self.loaded.manifest.steps[name].outputs[output].rstrip("/")
                files |= {path + member[len(tree.root) :]: blob for member, blob in tree.files.items()}
                result.outputs[output] = _shown(folder / path)
            publisher.publish(folder, files)
        return result

    def _failed(self) -> list[Outcome]:
        """A gate or a missing device is a verdict on a variant, and is reported with it."""
        failed = [each for each in self.outcomes.values() if each.state is State.FAILED]
        return [each for each in failed if not isinstance(each.error, GateError | UnavailableError)]

    def _failures(self, logs: Path) -> list[Failure]:
        redact, failures = self.loaded.variables.redact, []
        for number, outcome in enumerate(self._failed(), 1):
            failure = Failure(redact(outcome.task.title), redact(str(outcome.error)))
            if outcome.log:
                logs.mkdir(parents=True, exist_ok=True)
                log = logs / f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', failure.task)[:100]}.log"
                log.write_text(redact(outcome.log), encoding="utf-8")
                failure.log = _shown(log)
            failures.append(failure)
        return failures

    def _exit_status(self, variants: list[VariantResult]) -> ExitCode:
        codes = {each.error.exit_code for each in self._failed() if each.error}
        by_status = {Status.FAILED: ExitCode.FAILED, Status.GATE_FAILED: ExitCode.GATE_FAILED}
        codes |= {by_status.get(each.status, ExitCode.OK) for each in variants}
        gravest = (ExitCode.BAD_INPUT, ExitCode.FAILED, ExitCode.GATE_FAILED)
        return next((code for code in gravest if code in codes), ExitCode.OK)


def _shown(path: Path) -> str:
    """A path that works from the current folder, and does not name the home folder."""
    if not path.is_absolute() or not path.is_relative_to(home := Path.home()) or home == home.parent:
        return str(path)
    return os.path.relpath(path) if Path.cwd().is_relative_to(home) else f"~/{path.relative_to(home)}"
