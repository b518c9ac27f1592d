"""The runs that a git revision stands for."""

from collections.abc import Iterator
from pathlib import Path

from edgepipe.errors import InputError
from edgepipe.history.runs import RUN_ID, Found, Run, Shelf, decode, most_telling
from edgepipe.results.document import RESULTS_FILE
from edgepipe.results.git import git, git_bytes


class Revision:
    def __init__(self, word: str, out: Path) -> None:
        place, self._out = out if out.is_dir() else Path(), str(out.resolve())
        self.commit = git(place, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{word}^{{commit}}")
        self._top = Path(git(place, "rev-parse", "--show-toplevel"))
        self.stored: dict[str, dict[str, str]] = {}  # paths, by name and run id
        for path in git(self._top, "ls-tree", "-r", "-z", "--name-only", self.commit, "--", self._out).split("\0"):
            *_, name, run_id, file = ["", "", *path.split("/")]
            if file == RESULTS_FILE and RUN_ID.fullmatch(run_id):
                self.stored.setdefault(name, {})[run_id] = path

    def run_on(self, shelf: Shelf) -> Found | None:
        """People often run first and commit afterwards, so a run may be of the commit that stores it."""
        made = [(run, state) for run in shelf.newest_first() if (state := run.provenance.git)]
        made = [(run, state) for run, state in made if state.commit == self.commit]
        if run := most_telling(run for run, state in made if not state.dirty):
            return Found(run, shelf, how="made from that commit")
        if run := most_telling(self._stored_runs(shelf)):
            path = self.stored[shelf.folder.name][run.run_id]
            return Found(run, shelf, self._content(path), *self._how_stored(path))
        if run := most_telling(run for run, _ in made):
            return Found(run, shelf, None, "made from that commit with uncommitted changes", is_doubtful=True)
        return None

    def _content(self, path: str) -> bytes:
        return git_bytes(self._top, "cat-file", "blob", f"{self.commit}:{path}")

    def _stored_runs(self, shelf: Shelf) -> Iterator[Run]:
        for path in sorted(self.stored.get(shelf.folder.name, {}).values(), reverse=True):
            try:
                yield decode(self._content(path), Run, f"{self.commit[:8]}:{path}")
            except InputError as error:
                shelf.skip(error)

    def _how_stored(self, path: str) -> tuple[str, bool]:
        adding = git(self._top, "log", "-1", "--format=%H", self.commit, "--", path)
        changed = git(self._top, "diff", "--name-only", "-z", adding, self.commit).split("\0")
        if others := [each for each in changed if each and not (self._top / each).is_relative_to(self._out)]:
            return f"stored by the earlier commit {adding[:8]}, and {len(others)} files have changed since", True
        return "the newest that is stored in that commit", False
