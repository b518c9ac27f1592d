"""Gathers what a report shows from the results folder."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import msgspec

from edgepipe.engine.task import Json
from edgepipe.history.changes import Change, find_changes
from edgepipe.history.finding import Finder
from edgepipe.history.runs import Found, Run, decode
from edgepipe.history.trends import History, trace
from edgepipe.results.document import REPORT_FILE, RESULTS_FILE, Document
from edgepipe.results.files import write_text

RUNS_SHOWN = 100


class _Layered(msgspec.Struct):
    """profile.json or diagnosis.json."""

    format: int
    variants: list[dict[str, Json]]


@dataclass(frozen=True)
class Part:
    """One experiment."""

    document: Document
    run: Run
    previous: Run | None
    changes: list[Change]  # since `previous`
    history: History
    times: dict[str, list[Json]]  # layers, by variant
    errors: dict[str, list[Json]]


@dataclass(frozen=True)
class Report:
    name: str
    parts: list[Part]
    notes: list[str]
    place: Path  # of its report.html

    @property
    def documents(self) -> list[Document]:
        return [each.document for each in self.parts]


def gather(finder: Finder, word: str) -> Report:
    found = finder.find(word)
    parts, first = [_part(each) for each in found], found[0]
    name = first.pipeline.name if first.pipeline else ", ".join(each.run.name for each in found)
    run_dir = (first.pipeline or first.shelf.folder) / first.run.run_id
    return Report(name, parts, finder.notes, (run_dir if run_dir.is_dir() else Path()) / REPORT_FILE)


def write_report(run_dir: Path) -> None:
    from edgepipe.reports.page import as_html

    write_text(run_dir / REPORT_FILE, as_html(gather(Finder(run_dir.parent.parent), str(run_dir))))


def _part(found: Found) -> Part:
    run, shelf = found.run, found.shelf
    path = shelf.folder / run.run_id / RESULTS_FILE
    document = decode(found.content or path.read_bytes(), Document, str(path))
    earlier = list(itertools.islice(shelf.kin(run), RUNS_SHOWN - 1))[::-1]

    def layers(file: str) -> list[dict[str, Json]]:
        stored = shelf.read(file, _Layered) if (shelf.folder / file).exists() else None
        return [each for each in (stored.variants if stored else ()) if each.get("layers")]

    models = {each.id: each.model.sha256 for each in run.variants if each.model}
    return Part(
        document,
        run,
        earlier[-1] if earlier else None,
        find_changes(earlier[-1], run) if earlier else [],
        trace(run.name, [*earlier, run]),
        times={each.id: each.layers for each in document.variants if each.layers}
        | {each["id"]: each["layers"] for each in layers(f"{run.run_id}/profile.json")},
        # A diagnosis holds for as long as the model is the same.
        errors={
            each["id"]: each["layers"]
            for each in layers("diagnosis.json")
            if each["id"] in models and each.get("model_sha256") == models[each["id"]]
        },
    )
