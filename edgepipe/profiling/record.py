"""Writes profile.json beside a run's results."""

from pathlib import Path

from edgepipe.engine.result import Outcome
from edgepipe.planning.plan import Plan
from edgepipe.profiling.document import PROFILE_FILE, Profile
from edgepipe.profiling.passes import read_profile, run_passes
from edgepipe.reports.stored import write_report
from edgepipe.results.document import Document
from edgepipe.results.files import write_document
from edgepipe.work import Work
from edgepipe.workflow import run_and_record


def record_profile(plan: Plan, outcomes: dict[str, Outcome], run: Document, folder: Path) -> Profile:
    pairs = zip(plan.variants, run.variants, strict=True)
    variants = [read_profile(plan, tasks, result, outcomes) for tasks, result in pairs]
    profile = Profile(exit_status=run.exit_status, variants=variants, run=run)
    run_dir = folder / run.run_id
    write_document(run_dir / PROFILE_FILE, profile)
    write_report(run_dir)
    return profile


def profile(work: Work) -> Profile:
    recorder, run = run_and_record(work, measures=True, afterwards=run_passes)
    return record_profile(recorder.plan, recorder.outcomes, run, recorder.folder)
