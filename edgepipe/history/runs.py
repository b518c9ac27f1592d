"""Stored runs, without their raw samples, so that thousands are read quickly."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from edgepipe.errors import InputError
from edgepipe.results.document import FORMAT, PIPELINE_FILE, RESULTS_FILE, Failure, Judgement, Status, Verdict

T = TypeVar("T")

RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{7}")
_BACKGROUND_RUNS = 120

Positive = Annotated[float, msgspec.Meta(gt=0)]


class Timing(msgspec.Struct, gc=False):
    median: Positive
    low: Positive
    high: Positive
    medians: list[Positive] = []
    p90: float | None = None
    disturbed: bool = False
    throttled: bool = False


class Scores(msgspec.Struct, gc=False):
    data: str
    samples: int
    cosine: float | None
    agreement: float | None
    metrics: dict[str, float]


class Model(msgspec.Struct, gc=False):
    bytes: int
    sha256: str
    int8_share: float | None


class Measured(msgspec.Struct, gc=False):
    """A variant in one run."""

    id: str
    device_id: str | None
    runtime: str
    status: Status
    threads: int | None = None
    cpus: list[int] | None = None
    error: str | None = None
    emulated: bool = False
    runner: str | None = None
    runtime_version: str | None = None
    model: Model | None = None
    accuracy: Scores | None = None
    latency_ms: Timing | None = None
    peak_memory_mb: float | None = None
    layers: list[dict[str, Any]] | None = None
    regression: Judgement | None = None


class Git(msgspec.Struct, gc=False):
    commit: str
    dirty: bool

    def __str__(self) -> str:
        return self.commit[:8] + " (dirty)" * self.dirty


class Provenance(msgspec.Struct, gc=False):
    edgepipe: dict[str, str] = {}
    git: Git | None = None
    tools: dict[str, str] = {}
    devices: dict[str, dict[str, Any] | None] = {}
    inputs: dict[str, dict[str, str]] = {}
    pins: dict[str, str | list[str]] = {}
    runners: dict[str, dict[str, str]] = {}
    compilers: list[str] = []
    manifest: dict[str, Any] = {}
    overrides: list[str] = []
    only: list[str] = []
    pipeline: str | None = None
    evaluation: str | None = None
    directions: dict[str, int] = {}
    benchmark: dict[str, float] = {}


class Run(msgspec.Struct, gc=False):
    format: int
    name: str
    run_id: str
    started: str
    exit_status: int
    variants: list[Measured]
    provenance: Provenance
    seconds: float = 0
    vanished: list[str] = []
    failures: list[Failure] = []
    notes: list[str] = []


class Joined(msgspec.Struct):
    """pipeline.json."""

    format: int
    name: str
    run_id: str
    experiments: list[str]
    whole: bool = True


class _Versioned(msgspec.Struct):
    format: int


def decode(content: bytes, kind: type[T], name: str) -> T:
    """Of any versioned file in the results folder."""
    content = content.removeprefix(b"\xef\xbb\xbf")
    try:
        try:
            found = msgspec.json.decode(content, type=kind)
            if (version := getattr(found, "format")) <= FORMAT:  # noqa: B009
                return found
        except msgspec.ValidationError:
            if (version := msgspec.json.decode(content, type=_Versioned).format) <= FORMAT:
                raise
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{name} is damaged ({error}); restore it from git, or delete it") from None
    raise InputError(f"{name} has format {version}, from a later edgepipe; upgrade this one")


def read_file(path: Path, kind: type[T]) -> T:
    try:
        return decode(path.read_bytes(), kind, str(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


@dataclass
class Shelf:
    """The runs in results/NAME."""

    folder: Path
    damaged: dict[str, None] = field(default_factory=dict)  # a message for each file that was skipped

    def ids(self, file: str = RESULTS_FILE) -> list[str]:
        """Oldest first."""
        names = filter(RUN_ID.fullmatch, os.listdir(self.folder)) if self.folder.is_dir() else ()
        return sorted(name for name in names if os.path.lexists(f"{self.folder}/{name}/{file}"))

    def read(self, path: str, kind: type[T]) -> T | None:
        try:
            return read_file(self.folder / path, kind)
        except InputError as error:
            self.skip(error)
            return None

    def skip(self, error: InputError) -> None:
        self.damaged[f"skipped: {error}"] = None

    def pipeline_runs(self) -> Iterator[Joined]:
        """Newest first."""
        return filter(
            None, (self.read(f"{each}/{PIPELINE_FILE}", Joined) for each in reversed(self.ids(PIPELINE_FILE)))
        )

    def run(self, run_id: str) -> Run | None:
        return self.read(f"{run_id}/{RESULTS_FILE}", Run)

    def newest_first(self, before: str | None = None) -> Iterator[Run]:
        ids = [each for each in reversed(self.ids()) if before is None or each < before]
        return filter(None, map(self.run, ids))

    def kin(self, run: Run) -> Iterator[Run]:
        """The earlier runs that it is judged against, newest first."""
        return (each for each in self.newest_first(run.run_id or None) if is_kin(each, run))

    def background(self, run: Run) -> list[Run]:
        """Enough of its kin to judge it by, oldest first. However long a regression lasts, the runs before it count."""
        devices, found, useful = {each.device_id for each in run.variants}, [], 0
        for other in self.kin(run):
            found.append(other)
            verdicts = [
                each.regression.verdict for each in other.variants if each.regression and each.device_id in devices
            ]
            if (useful := useful + (bool(verdicts) and Verdict.REGRESSED not in verdicts)) == _BACKGROUND_RUNS:
                break
        return found[::-1]


@dataclass(frozen=True)
class Found:
    run: Run
    shelf: Shelf
    content: bytes | None = None  # of one that only git has
    how: str = ""  # it was chosen, where that is not plain
    is_doubtful: bool = False
    pipeline: Path | None = None  # its folder, where a whole run of one was named


def most_telling(runs: Iterable[Run], trials: bool = False) -> Run | None:
    """The first that was not narrowed by --only, or else the first."""
    first = None
    for run in runs:
        if trials or not run.provenance.overrides:
            if not run.provenance.only:
                return run
            first = first or run
    return first


def is_kin(other: Run, run: Run) -> bool:
    """A trial with --set is judged against the manifest as it is written, and never becomes the baseline of that."""
    own, theirs = run.provenance, other.provenance
    return theirs.pipeline == own.pipeline and theirs.overrides in ([], own.overrides)
