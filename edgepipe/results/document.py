"""results.json. Releases must go on reading every format that an earlier one wrote."""

import os
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from edgepipe.engine.task import Json

FORMAT = 1
RESULTS_FILE, PIPELINE_FILE, REPORT_FILE = "results.json", "pipeline.json", "report.html"


def new_run_id(started: datetime) -> str:
    """Ids sort by time, and those of two machines never meet."""
    return f"{started:%Y%m%d-%H%M%S}-{started.microsecond // 1000:03}{os.urandom(2).hex()}"


class Status(StrEnum):
    OK = "ok"
    UNCHECKED = "unchecked"
    GATE_FAILED = "gate_failed"
    FAILED = "failed"
    SKIPPED = "skipped"


class Verdict(StrEnum):
    """The gravest first."""

    REGRESSED = "regressed"
    INCONCLUSIVE = "inconclusive"
    IMPROVED = "improved"
    UNCHANGED = "unchanged"
    NO_BASELINE = "no_baseline"

    @property
    def words(self) -> str:
        return self.replace("_", " ")


@dataclass
class Judgement:
    verdict: Verdict
    reason: str
    change: float | None = None  # of latency, as a share of the baseline's
    detectable: float | None = None  # the least such change that this run alone would have shown
    baseline_ms: float | None = None
    against: str | None = None  # rolling or pinned
    again_ms: list[list[float]] = field(default_factory=list)  # the processes' medians in each further measurement
    latency: Verdict | None = None  # that on latency alone
    less_accurate: bool = False
    unconfirmed: bool = False  # it looked slower, and could not be measured again


@dataclass
class ModelFile:
    path: str | None  # None where it was not published
    bytes: int
    sha256: str
    int8_share: float | None


@dataclass
class Accuracy:
    data: str
    samples: int
    cosine: float | None  # None without a reference
    agreement: float | None
    metrics: dict[str, float]
    reference: dict[str, float]
    outputs: dict[str, Json]


@dataclass
class Latency:
    median: float
    p90: float | None
    low: float
    high: float
    samples: list[list[float]]
    disturbed: bool  # other programs held up its threads, so these are only upper bounds
    throttled: bool  # the device had slowed itself down, with the same effect
    # From a vendor's runner that gives only each process's mean. Then `samples` is empty.
    means: list[float] | None = None
    runs: list[int] | None = None  # behind each mean
    medians: list[float] = field(default_factory=list)  # of each process; none where the runs are too few to judge by

    @property
    def is_upper_bound(self) -> bool:
        return self.disturbed or self.throttled


@dataclass
class VariantResult:
    id: str
    device: str
    device_id: str | None
    runtime: str
    backend: str
    precision: str
    threads: int | None
    status: Status
    error: str | None = None
    backend_used: str | None = None
    runner: str | None = None
    runtime_version: str | None = None
    runner_dir: str | None = None
    emulated: bool = False
    uploaded_bytes: int = 0
    model: ModelFile | None = None
    accuracy: Accuracy | None = None
    latency_ms: Latency | None = None
    speedup: float | None = None
    load_ms: float | None = None
    first_run_ms: float | None = None
    peak_memory_mb: float | None = None
    idle_memory_mb: float | None = None
    waiting_share: float | None = None
    cpus: list[int] | None = None
    conditions: list[Json] = field(default_factory=list)
    layers: list[Json] | None = None  # where a vendor's runner times them: name, time, unit and backend
    regression: Judgement | None = None


@dataclass
class StepResult:
    name: str
    status: str
    outputs: dict[str, str] = field(default_factory=dict)


@dataclass
class Failure:
    task: str
    message: str
    log: str | None = None


@dataclass(kw_only=True)
class _Summary:
    format: int = FORMAT
    name: str
    run_id: str
    run_dir: str | None
    started: str
    seconds: float
    exit_status: int
    tasks: dict[str, int]


@dataclass(kw_only=True)
class Document(_Summary):
    variants: list[VariantResult]
    vanished: list[str] = field(default_factory=list)  # ids that the run before had
    speedup_baselines: dict[str, str]
    models_dir: str | None
    steps: list[StepResult]
    steps_dir: str | None
    failures: list[Failure]
    notes: list[str]
    provenance: dict[str, Json]


@dataclass(kw_only=True)
class PipelineRun(_Summary):
    runs: list[Document]

    @property
    def variants(self) -> list[VariantResult]:
        return [variant for run in self.runs for variant in run.variants]
