"""results.json. Releases must go on reading every format that an earlier one wrote."""

from dataclasses import dataclass, field
from enum import StrEnum

from edgepipe.engine.task import Json

FORMAT = 1


class Status(StrEnum):
    OK = "ok"
    UNCHECKED = "unchecked"
    GATE_FAILED = "gate_failed"
    FAILED = "failed"
    SKIPPED = "skipped"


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
class Document:
    format: int = FORMAT
    name: str
    run_id: str
    run_dir: str | None
    started: str
    seconds: float
    exit_status: int
    tasks: dict[str, int]
    variants: list[VariantResult]
    speedup_baselines: dict[str, str]
    models_dir: str | None
    steps: list[StepResult]
    steps_dir: str | None
    failures: list[Failure]
    notes: list[str]
    provenance: dict[str, Json]
