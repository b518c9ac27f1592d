"""Two runs side by side: what changed in the inputs, and what in the numbers."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from edgepipe.errors import ExitCode, InputError
from edgepipe.history.baselines import why_untimed
from edgepipe.history.changes import Change, find_changes
from edgepipe.history.finding import Finder
from edgepipe.history.runs import Found, Measured, Run
from edgepipe.history.verdicts import Judge, Seen
from edgepipe.manifest.nightly import Regression
from edgepipe.manifest.patterns import matches
from edgepipe.results.document import Judgement, Verdict


@dataclass
class Side:
    name: str
    run_id: str
    git: str | None
    how: str


@dataclass
class Pair:
    id: str
    before: Measured | None
    after: Measured | None
    regression: Judgement


@dataclass
class Difference:
    before: Side
    after: Side
    changes: list[Change]
    variants: list[Pair]


@dataclass
class Comparison:
    experiments: list[Difference]
    notes: list[str]
    exit_status: int


def compare_runs(finder: Finder, first: str, second: str, only: Sequence[str] = ()) -> Comparison:
    later = finder.find(second)
    earlier = finder.find(first, beside=later)
    pairs = [(one, other) for one, other in itertools.product(earlier, later) if one.run.name == other.run.name]
    if not pairs and len(earlier) == len(later) == 1:
        pairs = [(earlier[0], later[0])]
    if not pairs:
        raise InputError(f"{first} and {second} have no experiment in common; name two runs' folders")
    distinct = [each for each in pairs if len({(side.run.name, side.run.run_id) for side in each}) > 1]
    if not distinct:
        raise InputError(f"{first} and {second} are both the run {pairs[0][0].run.run_id}; run again, or name another")
    series = max(1, sum(not why_untimed(each) for _, other in distinct for each in other.run.variants))
    found = [
        Difference(
            _side(one), _side(other), find_changes(one.run, other.run), list(_pairs(one, other.run, series, only))
        )
        for one, other in distinct
    ]
    if only and not any(each.variants for each in found):
        raise InputError(f"--only {only[0]} matches no variant of these runs; try '*/int8'")
    alone = sorted(
        {each.run.name for each in (*earlier, *later)} - {side.run.name for each in distinct for side in each}
    )
    notes = [f"{name} is left out: it does not have a run on each side" for name in alone]
    regressed = any(pair.regression.verdict is Verdict.REGRESSED for each in found for pair in each.variants)
    return Comparison(found, [*notes, *finder.notes], int(ExitCode.GATE_FAILED if regressed else ExitCode.OK))


def _side(found: Found) -> Side:
    made = found.run.provenance.git
    return Side(found.run.name, found.run.run_id, str(made) if made else None, found.how)


def _pairs(first: Found, after: Run, series: int, only: Sequence[str]) -> Iterator[Pair]:
    before, settings = first.run, Regression()
    with contextlib.suppress(ValidationError):  # as written, it may hold a variable
        settings = Regression.model_validate(after.provenance.manifest.get("regression"))
    old, new = ({each.id: each for each in run.variants} for run in (before, after))
    # The runs up to the first show how noisy each series is. They are never the baseline.
    earlier = first.shelf.background(before)
    judge = Judge(earlier, [(before, list(old))], settings, after.provenance.directions, pinned_only=True)
    for name in new | old:
        if only and not any(matches(name, pattern) for pattern in only):
            continue
        if name in new and name in old:
            now = Seen(after, new[name])
            judgement = judge.judge(now, series, now.judgement.again_ms)
        else:
            is_new = name in new
            verdict = Verdict.NO_BASELINE if is_new else Verdict.INCONCLUSIVE
            judgement = Judgement(verdict, "it is new" if is_new else "it has vanished")
        yield Pair(name, old.get(name), new.get(name), judgement)
