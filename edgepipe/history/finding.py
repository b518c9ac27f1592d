"""The stored runs that a word on the command line stands for."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from edgepipe.errors import InputError, some_of
from edgepipe.history.baselines import pinned_runs
from edgepipe.history.runs import RUN_ID, Run, Shelf, decode, read_file
from edgepipe.results.document import PIPELINE_FILE, RESULTS_FILE
from edgepipe.results.git import git, git_bytes

LATEST, PREVIOUS, BASELINE = "latest", "previous", "baseline"
_SHORTEST_PART = 4


class Joined(msgspec.Struct):
    """pipeline.json."""

    format: int
    name: str
    run_id: str
    experiments: list[str]


@dataclass(frozen=True)
class Found:
    run: Run
    shelf: Shelf
    content: bytes | None = None  # of one that only git has
    how: str = ""  # it was chosen, where that is not plain


class Finder:
    def __init__(self, out: Path) -> None:
        self._out = out
        self._shelves: dict[Path, Shelf] = {}

    @property
    def damaged(self) -> list[str]:
        return [message for shelf in self._shelves.values() for message in shelf.damaged]

    def shelf(self, folder: Path) -> Shelf:
        return self._shelves.setdefault(folder, Shelf(folder))

    def shelves_of(self, word: str | None) -> list[Shelf]:
        """For a manifest, a pipeline, a results folder or its name. All of them for None."""
        if word is None:
            return [self.shelf(each) for each in sorted(self._out.glob("*/"))]
        if (path := Path(word)).is_file():
            from edgepipe.manifest.pipeline import load_suite

            return [self.shelf(self._out / each.name) for each in load_suite(path).experiments]
        folders = [each for each in (path, self._out / word) if self.shelf(each).ids() or self._joined(each)]
        if not folders:
            raise InputError(f"{word} is no manifest and has no runs; {self._hint()}")
        names = self._joined(folders[0])
        return [self.shelf(folders[0].parent / name) for name in names] or [self.shelf(folders[0])]

    def find(self, word: str, beside: Sequence[Found] = ()) -> list[Found]:
        """One run of each experiment. `previous` and `baseline` are those of the runs in `beside`."""
        if word in (PREVIOUS, BASELINE):
            found = [each for other in beside or self.find(LATEST) for each in _relative(word, other)]
        elif word == LATEST:
            found = self._newest(self.shelves_of(None))
        elif Path(word).exists() or (self._out / word).is_dir():
            found = self._at(word)
        else:
            found = self._by_id(word, whole=True) or self._of_revision(word) or self._by_id(word, whole=False)
        if not found:
            raise InputError("\n".join([*self.damaged, f"no stored run goes by {word}; {self._hint()}"]))
        return found

    def _hint(self) -> str:
        names = some_of(shelf.folder.name for shelf in self.shelves_of(None) if shelf.ids())
        return f"`edgepipe history` lists those of {names}" if names else f"{self._out} has none, so check --out"

    def _joined(self, folder: Path) -> list[str]:
        shelf = self.shelf(folder)
        last = [shelf.read(f"{each}/{PIPELINE_FILE}", Joined) for each in shelf.ids(PIPELINE_FILE)[-1:]]
        return [name for each in last if each for name in each.experiments]

    def _at(self, word: str) -> list[Found]:
        path = Path(word).resolve() if Path(word).name in ("", "..", RESULTS_FILE, PIPELINE_FILE) else Path(word)
        file = next((each for each in (path / RESULTS_FILE, path / PIPELINE_FILE) if each.exists()), path)
        folder = file.absolute().parent.parent if len(file.parents) < 3 else file.parents[1]
        if file.name == PIPELINE_FILE:
            joined = read_file(file, Joined)
            shelves = [self.shelf(folder.parent / name) for name in joined.experiments]
            return [Found(run, shelf) for shelf in shelves if (run := shelf.run(joined.run_id))]
        if file.suffix.lower() == ".json":
            return [Found(read_file(file, Run), self.shelf(folder), file.read_bytes())]
        return [each for shelf in self.shelves_of(word) for each in self._newest([shelf])]

    def _newest(self, shelves: list[Shelf]) -> list[Found]:
        found = [Found(run, shelf) for shelf in shelves for run in itertools.islice(shelf.newest_first(), 1)]
        return [each for each in found if each.run.run_id == max(other.run.run_id for other in found)]

    def _by_id(self, word: str, whole: bool) -> list[Found]:
        def fits(run_id: str) -> bool:
            return run_id == word if whole else len(word) >= _SHORTEST_PART and word in run_id

        hits = [(shelf, each) for shelf in self.shelves_of(None) for each in shelf.ids() if fits(each)]
        if len(ids := sorted({each for _, each in hits})) > 1:
            raise InputError(f"{word} is a part of several run ids: {some_of(ids, 4)}")
        return [Found(run, shelf) for shelf, each in hits if (run := shelf.run(each))]

    def _of_revision(self, word: str) -> list[Found]:
        place = self._out if self._out.is_dir() else Path()
        if not (commit := git(place, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{word}^{{commit}}")):
            return []
        top = Path(git(place, "rev-parse", "--show-toplevel"))
        stored: dict[str, list[str]] = {}
        for path in git(top, "ls-tree", "-r", "-z", "--name-only", commit, "--", str(self._out.resolve())).split("\0"):
            *_, name, run_id, file = ["", "", *path.split("/")]
            if file == RESULTS_FILE and RUN_ID.fullmatch(run_id):
                stored.setdefault(name, []).append(path)
        names = sorted({*stored, *(shelf.folder.name for shelf in self.shelves_of(None))})
        chosen = [self._for_commit(name, commit, top, stored.get(name, [])) for name in names]
        if not any(chosen):
            raise InputError(f"no run was made from {word} or is stored in it; check it out, and run")
        return [each for each in chosen if each]

    def _for_commit(self, name: str, commit: str, top: Path, stored: list[str]) -> Found | None:
        """People often run first and commit afterwards, so a run may be of the commit that stores it."""
        shelf, dirty = self.shelf(self._out / name), None
        for run in shelf.newest_first():
            if (made := run.provenance.git) and made.commit == commit and not run.provenance.overrides:
                if not made.dirty:
                    return Found(run, shelf, how="made from that commit")
                dirty = dirty or Found(run, shelf, how="made from that commit with changes")
        for path in sorted(stored, reverse=True):
            content = git_bytes(top, "cat-file", "blob", f"{commit}:{path}")
            if not (run := decode(content, Run, f"{commit[:8]}:{path}")).provenance.overrides:
                return Found(run, shelf, content, "the newest that is stored in that commit")
        return dirty


def _relative(word: str, other: Found) -> Iterator[Found]:
    runs = (run for run, _ in pinned_runs(other.shelf)) if word == BASELINE else other.shelf.kin(other.run)
    return (Found(run, other.shelf) for run in itertools.islice(runs, 1))
