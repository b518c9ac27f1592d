"""Pinned baselines. Each pin is a file of its own, so two branches never conflict, and the newest counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from edgepipe.errors import InputError
from edgepipe.history.runs import Measured, Run, Shelf, is_kin
from edgepipe.manifest.patterns import matches
from edgepipe.results.document import FORMAT, RESULTS_FILE, Status, new_run_id
from edgepipe.results.files import write_document

_FOLDER = "baselines"


@dataclass
class Pin:
    format: int
    run_id: str
    variants: list[str]


@dataclass
class Pinned:
    name: str
    run_id: str
    variants: list[str]
    left_out: dict[str, str]  # why, by id
    file: str
    trial: list[str]  # it counts only for runs that --set these same keys


def why_untimed(variant: Measured) -> str | None:
    """Why its latency can neither be judged nor be a baseline."""
    latency = variant.latency_ms
    if variant.emulated:
        return "it is emulated"
    if variant.status is not Status.OK and variant.status is not Status.UNCHECKED:
        return f"its status is {variant.status}"
    if not (latency and latency.medians):
        return "it has too few timed runs" if latency else "it was not timed"
    if latency.throttled or latency.disturbed:
        return "the device was throttled" if latency.throttled else "other programs held it up"
    return None


def pin_baselines(runs: Sequence[tuple[Shelf, Run]], only: Sequence[str] = ()) -> list[Pinned]:
    pinned, faults = [], []
    for shelf, run in runs:
        chosen = [each for each in run.variants if not only or any(matches(each.id, pattern) for pattern in only)]
        unfit = {each.id: reason for each in chosen if (reason := why_untimed(each))}
        faults += [f"\n  {name}: {reason}" for name, reason in unfit.items()]
        if not (shelf.folder / run.run_id / RESULTS_FILE).exists():
            raise InputError(
                f"{run.run_id} is not in {shelf.folder}, where later runs would look; put its folder there"
            )
        if ids := [each.id for each in chosen if each.id not in unfit]:
            path = shelf.folder / _FOLDER / f"{new_run_id(datetime.now(UTC))}.json"
            path.parent.mkdir(exist_ok=True)
            write_document(path, Pin(FORMAT, run.run_id, ids))
            pinned.append(Pinned(run.name, run.run_id, ids, unfit, str(path), run.provenance.overrides))
    if not pinned:
        raise InputError(
            "no variant of that run can be a baseline; check --only, or choose another run" + "".join(faults)
        )
    return pinned


def pinned_runs(shelf: Shelf, judged: Run) -> Iterator[tuple[Run, list[str]]]:
    """With the ids that each was pinned for. The newest pin comes first."""
    for path in sorted((shelf.folder / _FOLDER).glob("*.json"), reverse=True):
        if (
            (pin := shelf.read(f"{_FOLDER}/{path.name}", Pin))
            and (run := shelf.run(pin.run_id))
            and is_kin(run, judged)
        ):
            yield run, pin.variants
