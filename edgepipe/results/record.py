"""Turns a finished graph into the results folder and its document."""

import collections
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from edgepipe.engine.result import Outcome, State
from edgepipe.engine.store import Store
from edgepipe.engine.task import OUT, Kind
from edgepipe.engine.tree import Blob
from edgepipe.errors import ExitCode, GateError, UnavailableError, gravest
from edgepipe.manifest.load import Loaded
from edgepipe.planning.plan import Plan
from edgepipe.planning.variants import VariantTasks
from edgepipe.quantize.recipe import EQUALISED
from edgepipe.results.document import (
    RESULTS_FILE,
    Document,
    Failure,
    Status,
    StepResult,
    VariantResult,
    Verdict,
    new_run_id,
)
from edgepipe.results.files import ignore_what_is_made, shown, write_document
from edgepipe.results.latency import add_speedups
from edgepipe.results.notes import collect_notes
from edgepipe.results.provenance import provenance
from edgepipe.results.publish import Publisher, open_publisher
from edgepipe.results.variants import VariantReader
from edgepipe.runtimes.registry import runtime_named
from edgepipe.runtimes.runtime import BESIDE
from edgepipe.sources.tasks import step_id

if TYPE_CHECKING:
    from edgepipe.history.watch import Watch


class Recorder:
    def __init__(
        self,
        loaded: Loaded,
        plan: Plan,
        outcomes: dict[str, Outcome],
        folder: Path,
        only: Sequence[str] | None = None,
        moved: Sequence[str] = (),
    ) -> None:
        """`folder` is results/NAME. Without `only`, a search chose the variants, and that makes the run a trial."""
        self.loaded, self.plan, self.outcomes, self.folder = loaded, plan, outcomes, folder
        # Now, before this run changes any file.
        self._provenance = provenance(loaded, plan, outcomes, only or (), folder.parent, moved)
        self._provenance["overrides"] = loaded.overrides + ["runtimes"] * (only is None)

    def record(
        self, store: Store, started: datetime, run_id: str = "", notes: Sequence[str] = (), watch: "Watch | None" = None
    ) -> Document:
        run_id = run_id or new_run_id(started)
        run_dir = self.folder / run_id
        reader = VariantReader(self.plan, self.outcomes)
        variants = [reader.read(tasks) for tasks in self.plan.variants]
        if watch:
            verdicts = watch.verdicts()
            notes = [*notes, *watch.shelf.damaged]
            for result in variants:
                result.regression = verdicts.get(result.id)
        redact = self.loaded.variables.redact
        ignore_what_is_made(self.folder)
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
                run_dir=shown(run_dir) if self.plan.measures else None,
                started=started.isoformat(timespec="seconds"),
                exit_status=int(self._exit_status(variants)),
                tasks={state.value: states[state] for state in (State.RAN, State.CACHED, State.FAILED, State.SKIPPED)},
                variants=variants,
                vanished=watch.vanished if watch else [],
                speedup_baselines=add_speedups(variants),
                models_dir=shown(self.folder / "models") if published else None,
                steps=steps,
                steps_dir=shown(self.folder / "steps") if any(step.outputs for step in steps) else None,
                failures=self._failures(run_dir / "logs" if self.plan.measures else self.folder / "build-logs"),
                notes=[redact(note) for note in (*collect_notes(self.plan, self.outcomes, variants), *notes)],
                provenance=self._provenance,
                seconds=round((datetime.now(UTC) - started).total_seconds(), 2),
            )
            if self.plan.measures:
                run_dir.mkdir(exist_ok=True)
                write_document(run_dir / RESULTS_FILE, document)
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
        folder = checked
        if result.status is Status.OK or publisher.holds(checked, files):
            publisher.withdraw(unchecked)
        else:
            publisher.publish(folder := unchecked, files)
        result.model.path = shown(folder / runtime_named(result.runtime).model_file.partition("/")[2])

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
            result.runner_dir = shown(folder)

    def _publish_step(self, publisher: Publisher, name: str) -> StepResult:
        outcome = self.outcomes[step_id(name)]
        result = StepResult(name, outcome.state.value)
        if outcome.result.outputs:
            folder = self.folder / "steps" / name
            files: dict[str, Blob] = {}
            for output, tree in outcome.result.outputs.items():
                path = self.loaded.manifest.steps[name].outputs[output].rstrip("/")
                files |= {path + member[len(tree.root) :]: blob for member, blob in tree.files.items()}
                result.outputs[output] = shown(folder / path)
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
                failure.log = shown(log)
            failures.append(failure)
        return failures

    def _exit_status(self, variants: list[VariantResult]) -> ExitCode:
        codes = {each.error.exit_code for each in self._failed() if each.error}
        by_status = {Status.FAILED: ExitCode.FAILED, Status.GATE_FAILED: ExitCode.GATE_FAILED}
        codes |= {by_status.get(each.status, ExitCode.OK) for each in variants}
        verdicts = {each.regression.verdict for each in variants if each.regression}
        return gravest([*codes, ExitCode.GATE_FAILED if Verdict.REGRESSED in verdicts else ExitCode.OK])
