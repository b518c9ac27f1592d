"""tune.json."""

from dataclasses import dataclass
from enum import StrEnum

from edgepipe.results.document import FORMAT, Document, VariantResult

TUNE_FILE = "tune.json"


class Stage(StrEnum):
    """How far a candidate came."""

    NOT_RUN = "not_run"
    LOADED = "loaded"
    CHECKED = "checked"
    TIMED = "timed"  # quickly
    MEASURED = "measured"  # with the manifest's protocol, after an accuracy check of its own


@dataclass
class Entrant:
    stage: Stage
    reason: str | None  # why it was not timed, where its status does not say
    variant: VariantResult


@dataclass
class DeviceTuning:
    device: str
    winner: str | None
    why_none: str | None
    doubts: list[str]
    frontier: list[str]
    candidates: list[Entrant]


@dataclass(kw_only=True)
class Tuning:
    format: int = FORMAT
    exit_status: int
    devices: list[DeviceTuning]
    manifest_lines: str | None
    notes: list[str]
    run: Document  # of the winners alone
