"""profile.json."""

from dataclasses import dataclass, field

from edgepipe.results.document import FORMAT, Document

PROFILE_FILE = "profile.json"


@dataclass
class Layer:
    name: str
    type: str | None  # None where the runtime does not say
    where: str
    time: float  # in one inference, over all its calls; the median of the runs
    unit: str  # ms, or a DSP's cycles
    calls: int = 1
    share: float | None = None  # of all layers in this unit


@dataclass
class TypeTotal:
    type: str
    where: str
    layers: int
    time: float
    unit: str
    share: float | None


@dataclass
class VariantProfile:
    id: str
    why_none: str | None = None
    runs: int | None = None
    profiled_run_ms: float | None = None  # a whole inference, with the profiler's own cost
    totals: dict[str, float] = field(default_factory=dict)  # of the layers, by unit
    emulated: bool = False
    disturbed: bool = False
    throttled: bool = False
    note: str | None = None
    types: list[TypeTotal] = field(default_factory=list)  # slowest first
    layers: list[Layer] = field(default_factory=list)  # in the order that they ran


@dataclass(kw_only=True)
class Profile:
    format: int = FORMAT
    exit_status: int
    variants: list[VariantProfile]
    run: Document  # with the latencies, which no profiler has touched
