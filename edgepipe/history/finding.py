"""The stored runs that a word on the command line stands for."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from edgepipe.errors import InputError, some_of
from edgepipe.history.baselines import pinned_runs
from edgepipe.history.revisions import Revision
from edgepipe.history.runs import Found, Joined, Run, Shelf, most_telling, read_file
from edgepipe.results.document import PIPELINE_FILE, RESULTS_FILE

LATEST, PREVIOUS, BASELINE = "latest", "previous", "baseline"
_SHORTEST_PART = 4


class Finder:
    def __init__(self, out: Path) -> None:
        self._out = out
        self._shelves: dict[Path, Shelf] = {}
        self._doubts: list[str] = []

    @property
    def notes(self) -> list[str]:
        """Of runs that may not be the ones meant, and of files that were skipped."""
        return [*self._doubts, *(message for shelf in self._shelves.values() for message in shelf.damaged)]

    def shelves_of(self, word: str | None) -> list[Shelf]:
        """For a manifest, a pipeline, a results folder or its name. All of them for None."""
        if word is None:
            return [self._shelf(each) for each in sorted(self._out.glob("*/"))]
        shelf = self._named(word)
        names = dict.fromkeys(name for joined in shelf.pipeline_runs() for name in joined.experiments)
        return [self._shelf(shelf.folder.parent / name) for name in names] or [shelf]

    def find(self, word: str, beside: Sequence[Found] = ()) -> list[Found]:
        """One run of each experiment. `previous` and `baseline` are those of the runs in `beside`."""
        if word in (PREVIOUS, BASELINE):
            found = [each for other in beside or self.find(LATEST) if (each := _relative(word, other))]
        elif word == LATEST:
            newest = [
                run.run_id for shelf in self.shelves_of(None) for run in itertools.islice(shelf.newest_first(), 1)
            ]
            found = self._by_id(max(newest), whole=True) if newest else []
        elif Path(word).exists() or (self._out / word).is_dir():
            found = self._at(word)
        else:
            found = self._by_id(word, whole=True) or self._of_revision(word) or self._by_id(word, whole=False)
        if not found:
            raise InputError("\n".join([*self.notes, f"no stored run goes by {word}; {self._hint()}"]))
        self._doubts += [
            f"{word} has no run of its own for {each.run.name}; this is {each.run.run_id}, {each.how}"
            for each in found
            if each.is_doubtful
        ]
        return found

    def _shelf(self, folder: Path) -> Shelf:
        return self._shelves.setdefault(folder, Shelf(folder))

    def _hint(self) -> str:
        names = some_of(shelf.folder.name for shelf in self.shelves_of(None) if shelf.ids())
        return f"`edgepipe history` lists those of {names}" if names else f"{self._out} has none, so check --out"

    def _named(self, word: str) -> Shelf:
        if (path := Path(word)).is_file():
            from edgepipe.manifest.pipeline import load_suite

            return self._shelf(self._out / load_suite(path).name)
        for shelf in map(self._shelf, (path, self._out / word)):
            if shelf.ids() or shelf.ids(PIPELINE_FILE):
                return shelf
        raise InputError(f"{word} is no manifest and has no runs; {self._hint()}")

    def _at(self, word: str) -> list[Found]:
        path = Path(word).resolve() if Path(word).name in ("", "..", RESULTS_FILE, PIPELINE_FILE) else Path(word)
        file = next((each for each in (path / RESULTS_FILE, path / PIPELINE_FILE) if each.exists()), path)
        shelf = self._shelf(file.absolute().parent.parent if len(file.parents) < 3 else file.parents[1])
        if file.name == PIPELINE_FILE:
            return self._members(shelf, read_file(file, Joined))
        if file.suffix.lower() == ".json":
            return [Found(read_file(file, Run), shelf, file.read_bytes())]
        shelf = self._named(word)
        for joined in shelf.pipeline_runs():
            return self._members(shelf, joined)
        run = next(shelf.newest_first(), None)
        return [Found(run, shelf)] if run else []

    def _members(self, pipeline: Shelf, joined: Joined) -> list[Found]:
        """All or none, since the one that is missing may be the one that failed."""
        shelves = [self._shelf(pipeline.folder.parent / name) for name in joined.experiments]
        return [
            Found(read_file(shelf.folder / joined.run_id / RESULTS_FILE, Run), shelf, pipeline=pipeline.folder)
            for shelf in shelves
        ]

    def _by_id(self, word: str, whole: bool) -> list[Found]:
        def fits(run_id: str) -> bool:
            return run_id == word if whole else len(word) >= _SHORTEST_PART and word in run_id

        shelves = self.shelves_of(None)
        hits = [(shelf, each) for shelf in shelves for each in shelf.ids() if fits(each)]
        if len(ids := sorted({each for _, each in hits})) > 1:
            raise InputError(f"{word} is a part of several run ids: {some_of(ids, 4)}")
        for shelf, run_id in itertools.product(shelves, ids):
            if (path := shelf.folder / run_id / PIPELINE_FILE).exists():
                return self._members(shelf, read_file(path, Joined))
        return [Found(run, shelf) for shelf, each in hits if (run := shelf.run(each))]

    def _of_revision(self, word: str) -> list[Found]:
        if not (revision := Revision(word, self._out)).commit:
            return []
        names = sorted({*revision.stored, *(shelf.folder.name for shelf in self.shelves_of(None))})
        if not (found := [each for name in names if (each := revision.run_on(self._shelf(self._out / name)))]):
            raise InputError(f"no run was made from {word} or is stored in it; check it out, and run")
        return found


def _relative(word: str, other: Found) -> Found | None:
    if word == BASELINE:
        run = next((run for run, _ in pinned_runs(other.shelf, other.run)), None)
    else:
        run = most_telling(other.shelf.kin(other.run), trials=True)
    return Found(run, other.shelf) if run else None
