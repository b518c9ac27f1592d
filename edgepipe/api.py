"""The Python API, which the command line itself uses. Each function imports what it needs when it is called."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from edgepipe.engine.observer import Observer
from edgepipe.errors import InputError, unknown
from edgepipe.request import Request
from edgepipe.results.document import Document, PipelineRun

if TYPE_CHECKING:
    from edgepipe.export.project import Exported
    from edgepipe.planning.forecast import Forecast
    from edgepipe.prediction.document import Predictions

File = str | os.PathLike[str]


class Options(TypedDict, total=False):
    settings: Mapping[str, object] | Sequence[str]  # values by dotted key, or KEY=VALUE as for --set
    only: str | Sequence[str]
    out: File
    jobs: int | None
    locked: bool
    cluster: str | None
    observer: Observer | None  # hears of each task


def run(path: File, **options: Unpack[Options]) -> Document | PipelineRun:
    """Build, check, measure and record. A failed task or gate is in the result; bad input raises InputError."""
    from edgepipe.workflow import run_file

    return run_file(request_for(path, options), measures=True)


def build(path: File, **options: Unpack[Options]) -> Document | PipelineRun:
    """Run the steps and make the models. Measure nothing."""
    from edgepipe.workflow import run_file

    return run_file(request_for(path, options), measures=False)


def plan(path: File, build_only: bool = False, **options: Unpack[Options]) -> "Forecast":
    """Say what would run, and why. Execute nothing."""
    from edgepipe.workflow import plan_file

    return plan_file(request_for(path, options), measures=not build_only)


def predict(path: File, inputs: File | Sequence[File], draw: bool = False, **options: Unpack[Options]) -> "Predictions":
    """The answers of the first variant, or of those that `only` chooses."""
    from edgepipe.prediction import predict as prediction
    from edgepipe.work import carry_out

    given = [os.fspath(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    return carry_out(request_for(path, options), lambda work: prediction.predict(work, given, draw), graph="predict")


def export_project(path: File, to: File, samples: Sequence[File] = (), **options: Unpack[Options]) -> "Exported":
    """Write one variant as a C++ project that needs no edgepipe."""
    from edgepipe.export.project import export_variant
    from edgepipe.work import carry_out

    given = [os.fspath(each) for each in samples]
    return carry_out(request_for(path, options), lambda work: export_variant(work, Path(to), given), graph="export")


def request_for(path: File, options: Options) -> Request:
    if stray := options.keys() - Options.__annotations__.keys():
        raise TypeError(unknown("option", min(stray), Options.__annotations__))
    settings, only = options.get("settings") or (), options.get("only") or ()
    if isinstance(settings, Mapping):
        settings = [f"{key}={json.dumps(value, default=str, ensure_ascii=False)}" for key, value in settings.items()]
    out, jobs, locked = Path(options.get("out") or "results"), options.get("jobs"), options.get("locked", False)
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be 1 or more, not {jobs}")
    cluster, observer = options.get("cluster"), options.get("observer")
    return Request(Path(path), _listed(settings), _listed(only), out, jobs, locked, cluster, observer)


def _listed(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
