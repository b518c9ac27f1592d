"""A finished search as a document. Only the winners are published, and recorded as a run."""

import dataclasses
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from edgepipe.engine.store import Store
from edgepipe.errors import ExitCode, gravest
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.variants import quantize_fault
from edgepipe.reports.stored import write_report
from edgepipe.results.document import Status, VariantResult
from edgepipe.results.files import write_document
from edgepipe.results.record import Recorder
from edgepipe.runtimes.runtime import QUANTIZED
from edgepipe.tuning.document import TUNE_FILE, DeviceTuning, Entrant, Tuning
from edgepipe.tuning.doubts import doubts
from edgepipe.tuning.lines import manifest_lines
from edgepipe.tuning.ranking import frontier
from edgepipe.tuning.search import Search
from edgepipe.tuning.space import kept_axes
from edgepipe.tuning.tuner import Tuner
from edgepipe.work import Work


def record_tuning(tuner: Tuner, store: Store, folder: Path, started: datetime) -> Tuning:
    loaded, staged, searches = tuner.loaded, tuner.staged, tuner.searches
    winners = [winner for search in searches.values() if (winner := search.winner)]
    plan = dataclasses.replace(staged.plan, variants=[each.tasks for each in winners])
    outcomes = {task: tuner.excusing(outcome) for task, outcome in staged.outcomes.items()}
    run = Recorder(loaded, plan, outcomes, folder).record(store, started)
    for winner, published in zip(winners, run.variants, strict=True):
        winner.result = published
    for search in searches.values():
        for each in search.candidates:
            each.result.error = each.result.error and loaded.variables.redact(each.result.error)
    codes = {ExitCode(run.exit_status), *(_exit_status(search) for search in searches.values())}
    devices = [_device(name, search) for name, search in searches.items()]
    lines = manifest_lines(loaded, [each.variant for each in winners])
    tuning = Tuning(
        exit_status=int(gravest(codes)),
        devices=devices,
        manifest_lines="".join([*_warnings(loaded, devices), lines]) if winners else None,
        notes=list(_notes(tuner)),
        run=run,
    )
    run_dir = folder / run.run_id
    write_document(run_dir / TUNE_FILE, tuning)
    write_report(run_dir)
    return tuning


def _device(name: str, search: Search) -> DeviceTuning:
    entrants = [Entrant(each.stage, each.reason, each.result) for each in search.candidates]
    unsure = list(doubts(search.candidates, search.winner))
    if not (winner := search.winner):
        return DeviceTuning(name, None, _why_none([each.result for each in search.candidates]), unsure, [], entrants)
    rivals = [each.result for each in search.ranked() if each is not winner]
    best = [each.id for each in frontier([winner.result, *rivals])]
    return DeviceTuning(name, winner.result.id, None, unsure, best, entrants)


def _warnings(loaded: Loaded, devices: list[DeviceTuning]) -> Iterator[str]:
    """Comments, so that they go wherever the lines are pasted."""
    if guessed := [each.device for each in devices if each.winner and each.doubts]:
        yield f"# Only a guess for {', '.join(guessed)}: tune could not tell which variant is fastest.\n"
    covered = {each.device for each in devices if each.winner}
    if dropped := [name for name in dict.fromkeys(each.device for each in loaded.variants) if name not in covered]:
        yield f"# These lines run nothing on {', '.join(dropped)}, for which there is no winner.\n"


def _why_none(results: list[VariantResult]) -> str:
    real = {each.status for each in results if not each.emulated}
    if Status.UNCHECKED in real:
        return "nothing could prove a variant's answers right, and an unchecked one cannot win"
    if Status.GATE_FAILED in real:
        return "no variant passes the gates"
    if any(each.emulated and each.status is Status.UNCHECKED for each in results):
        return "what runs here is emulated, and such times say nothing of real hardware"
    return "no variant could run"


def _exit_status(search: Search) -> ExitCode:
    """Most candidates are expected to lose, so a gate counts only where it leaves no winner."""
    statuses = {each.result.status for each in search.candidates}
    if Status.FAILED in statuses or (statuses == {Status.SKIPPED} and not search.is_optional):
        return ExitCode.FAILED
    return ExitCode.GATE_FAILED if Status.GATE_FAILED in statuses and not search.winner else ExitCode.OK


def _notes(tuner: Tuner) -> Iterator[str]:
    precisions = {each.variant.precision for search in tuner.searches.values() for each in search.candidates}
    if not (tuner.loaded.manifest.calibration or tuner.staged.plan.ready or precisions & set(QUANTIZED)):
        yield "int8 was not tried, since it needs real inputs; add `calibration: {source: FOLDER}`"
    for label in tuner.loaded.manifest.runtimes:
        is_searched = tuner.loaded.manifest.calibration and (label, "precision") not in tuner.kept
        if is_searched and (fault := quantize_fault(tuner.loaded.manifest, label)):
            yield f"{label} was not quantized, since {fault}"


def tune(work: Work, keep: Sequence[str]) -> Tuning:
    kept = kept_axes(work.loaded.manifest.runtimes, keep, work.request.settings)
    tuner = Tuner(work.loaded, work.vault, work.request.only, kept, work.observer)
    folder = work.results_folder()
    work.session.run(tuner.first, tuner, work.capacity(), steer=tuner.steer)
    return record_tuning(tuner, work.session.host.store, folder, work.started)
