"""Writes profile.json beside a run's results."""

import dataclasses
from pathlib import Path

from edgepipe.engine.files import write_json
from edgepipe.engine.result import Outcome
from edgepipe.planning.plan import Plan
from edgepipe.profiling.document import PROFILE_FILE, Profile
from edgepipe.profiling.passes import read_profile
from edgepipe.results.document import Document


def record_profile(plan: Plan, outcomes: dict[str, Outcome], run: Document, folder: Path) -> Profile:
    pairs = zip(plan.variants, run.variants, strict=True)
    variants = [read_profile(plan, tasks, result, outcomes) for tasks, result in pairs]
    profile = Profile(exit_status=run.exit_status, variants=variants, run=run)
    run_dir = folder / run.run_id
    write_json(run_dir / PROFILE_FILE, dataclasses.asdict(profile), run_dir, indent=1)
    return profile
