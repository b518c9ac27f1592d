"""Runs variants on the user's own inputs, and reads their answers."""

import json
import posixpath
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from edgepipe.engine.result import Outcome
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import EdgepipeError, ExitCode, InputError
from edgepipe.planning.variants import VariantTasks
from edgepipe.prediction.document import Prediction, Predictions, VariantPredictions
from edgepipe.prediction.inputs import INPUT_FILES, read_sources
from edgepipe.prediction.plan import PredictionPlanner
from edgepipe.results.variants import VariantReader
from edgepipe.sources.source import Source
from edgepipe.work import Work, writable_folder


def predict(work: Work, inputs: Sequence[str | Path], draw: bool = False) -> Predictions:
    """By the variants that the request chooses, or else by the first. `draw` also writes annotated pictures."""
    loaded, model, sources = work.loaded, work.loaded.manifest.model, read_sources(inputs)
    if not model:
        raise InputError(f"{work.request.path} has no `model` to predict with")
    if draw and model.task.name == "raw":
        raise InputError("there is nothing to draw without a `model.task`; set one, or leave out --draw")
    folder = work.results_folder() / "predictions" if draw else None
    planner = PredictionPlanner(loaded, work.vault, work.request.only, sources, draw)
    outcomes = work.session.run(planner.first, work.observer, work.capacity(), planner.rest).outcomes
    if error := outcomes[planner.samples].error:
        raise type(error)(loaded.variables.redact(str(error)))
    reader, gathered = VariantReader(planner.plan, outcomes), outcomes[INPUT_FILES].result.value
    errors: list[EdgepipeError] = []
    notes = dict.fromkeys(gathered["notes"])

    def read(tasks: VariantTasks) -> VariantPredictions:
        name, error = tasks.variant.id, None
        if name in planner.answers and not (error := outcomes[planner.answers[name]].error):
            notes.update(dict.fromkeys(outcomes[planner.answers[name]].result.value["notes"]))
            found = _predictions(
                work, outcomes[planner.answers[name]], sources, gathered["order"], folder and folder / name
            )
            return VariantPredictions(name, "ok", None, reader.read(tasks).backend_used, list(found))
        message = loaded.variables.redact(tasks.variant.impossible or str(error))
        if error and not reader.excused(tasks):
            errors.append(error)
            return VariantPredictions(name, "failed", message)
        return VariantPredictions(name, "skipped", message)

    variants = [read(tasks) for tasks in planner.plan.variants]
    answered = any(each.predictions for each in variants)
    status = max((each.exit_code for each in errors), default=ExitCode.OK if answered else ExitCode.FAILED)
    return Predictions(loaded.name, model.task.name, variants, list(notes), int(status))


def _predictions(
    work: Work, decoded: Outcome, sources: list[Source], order: list[Json], folder: Path | None
) -> Iterator[Prediction]:
    def path_of(output: str) -> Path:
        (blob,) = decoded.result.outputs[output].files.values()
        return work.session.host.store.locate(blob)

    answers, taken = json.loads(path_of(OUT).read_text()), set[str]()
    for position, inside, number in order:
        shown = (sources[position].inside(inside) if inside else sources[position]).shown
        picture = None
        if folder:
            picture = writable_folder(folder) / _free_name(posixpath.splitext(posixpath.basename(shown))[0], taken)
            shutil.copyfile(path_of(str(number)), picture)
        yield Prediction.from_json(answers[number] | {"input": shown, "picture": picture and str(picture)})


def _free_name(stem: str, taken: set[str]) -> str:
    """Photos in different folders may share a name."""
    name, copies = stem, 1
    while name.casefold() in taken:
        copies += 1
        name = f"{stem}-{copies}"
    taken.add(name.casefold())
    return f"{name}.answer.png"
