"""The one answer: did anything fail, get slower or get less accurate?"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edgepipe.errors import some_of
from edgepipe.results.document import Document, Status, Verdict

BAD, DOUBTFUL, GOOD = "bad", "doubtful", "good"


class Finding(NamedTuple):
    tone: str
    subject: str
    word: str
    reason: str


def headline(runs: Sequence[Document]) -> tuple[str, str]:
    """Its tone, and one sentence."""
    variants = [each for run in runs for each in run.variants]
    statuses = collections.Counter(each.status for each in variants)
    verdicts = collections.Counter(each.regression.verdict for each in variants if each.regression)
    failed_tasks = 0 if statuses[Status.FAILED] else sum(len(run.failures) for run in runs)
    faults = _counted(
        {"regressed": verdicts[Verdict.REGRESSED], "failed": statuses[Status.FAILED] + failed_tasks}
        | {"failed a gate": statuses[Status.GATE_FAILED]}
    )
    doubts = _counted(
        {"inconclusive": verdicts[Verdict.INCONCLUSIVE], "vanished": sum(len(run.vanished) for run in runs)}
        | {"unchecked": statuses[Status.UNCHECKED]}
    )
    unjudged = sum(not each.regression and each.status is not Status.SKIPPED for each in variants) if verdicts else 0
    rest = _counted(
        {"improved": verdicts[Verdict.IMPROVED], "unchanged": verdicts[Verdict.UNCHANGED]}
        | {
            "without a baseline": verdicts[Verdict.NO_BASELINE],
            "not judged": unjudged,
            "skipped": statuses[Status.SKIPPED],
        }
    )
    counts = ", ".join([*faults, *doubts, *rest])
    if faults:
        return BAD, f"{counts}."
    if verdicts[Verdict.IMPROVED] + verdicts[Verdict.UNCHANGED] == 0:
        opening = "Nothing failed"
    else:
        opening = (
            "No regression was found"
            if doubts or unjudged or verdicts[Verdict.NO_BASELINE]
            else "Nothing got slower or less accurate"
        )
    nothing_ran = bool(variants) and statuses[Status.SKIPPED] == len(variants)
    return DOUBTFUL if doubts or nothing_ran else GOOD, f"{opening}: {counts}." if counts else f"{opening}."


def findings(runs: Sequence[Document]) -> list[Finding]:
    """All that is worth a line, the gravest first."""
    found = [each for run in runs for each in _findings(run, f"{run.name}: " if len(runs) > 1 else "")]
    return sorted(found, key=lambda each: (BAD, DOUBTFUL, GOOD).index(each.tone))


def grouped(found: Sequence[Finding]) -> list[Finding]:
    """Each reason once."""
    subjects = collections.defaultdict(list)
    for each in found:
        subjects[each._replace(subject="")].append(each.subject)
    return [each._replace(subject=some_of(names, 4)) for each, names in subjects.items()]


def _findings(run: Document, scope: str) -> Iterator[Finding]:
    tones = {Verdict.REGRESSED: BAD, Verdict.INCONCLUSIVE: DOUBTFUL, Verdict.IMPROVED: GOOD}
    for each in run.variants:
        if each.regression and each.regression.verdict in tones:
            verdict = each.regression.verdict
            yield Finding(tones[verdict], scope + each.id, verdict.words, each.regression.reason)
    yield from (Finding(DOUBTFUL, scope + each, "vanished", "the run before had it") for each in run.vanished)


def _counted(counts: dict[str, int]) -> list[str]:
    return [f"{count} {word}" for word, count in counts.items() if count]
