"""pipeline.json, which joins the runs of a pipeline's experiments."""

import collections
from pathlib import Path

from edgepipe.errors import ExitCode, gravest
from edgepipe.results.document import PIPELINE_FILE, Document, PipelineRun
from edgepipe.results.files import ignore_what_is_made, shown, write_document


def record_pipeline(name: str, runs: list[Document], folder: Path, measures: bool, whole: bool) -> PipelineRun:
    first, tasks = runs[0], collections.Counter[str]()
    for run in runs:
        tasks.update(run.tasks)
    run_dir = folder / first.run_id
    joined = PipelineRun(
        name=name,
        run_id=first.run_id,
        run_dir=shown(run_dir) if measures else None,
        started=first.started,
        seconds=runs[-1].seconds,
        exit_status=int(gravest(ExitCode(each.exit_status) for each in runs)),
        tasks=dict(tasks),
        runs=runs,
    )
    if measures:
        ignore_what_is_made(folder)
        run_dir.mkdir(exist_ok=True)
        stored = {key: value for key, value in vars(joined).items() if key != "runs"}
        write_document(run_dir / PIPELINE_FILE, stored | {"experiments": [each.name for each in runs], "whole": whole})
    return joined


def vanished_experiments(folder: Path, names: list[str]) -> list[str]:
    """Those that the last whole run had."""
    from edgepipe.history.runs import Shelf

    last = next((each for each in Shelf(folder).pipeline_runs() if each.whole), None)
    return [f"the experiment {name}" for name in (last.experiments if last else ()) if name not in names]
