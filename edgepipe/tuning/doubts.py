"""Whether noise may have chosen the winner, what to time again to find out, and what to say where that fails."""

import math
from collections.abc import Iterable, Iterator

from edgepipe.errors import some_of
from edgepipe.results.document import Status
from edgepipe.tuning.candidate import Candidate
from edgepipe.tuning.document import Stage
from edgepipe.tuning.ranking import A_TIE, is_held_up, median_ms

_MAX_MEASUREMENTS = 3
_MAX_CLEAN_LOOKS = 5


def contenders(candidates: list[Candidate], winner: Candidate | None) -> Iterator[Candidate]:
    """Those that only noise may have kept from winning."""
    to_beat = median_ms(winner.result) / A_TIE if winner else math.inf
    for each in candidates:
        is_proved = each.is_alive and each.result.status is Status.OK
        is_late = each.result.status is Status.GATE_FAILED and each.result.latency_ms
        limit = min(to_beat, each.variant.gates.max_latency_ms or math.inf)
        if each is not winner and (is_proved or is_late) and each.least_ms < limit:
            yield each


def worth_another_look(candidates: list[Candidate], winner: Candidate | None) -> Candidate | None:
    """They take turns, so that one which is always held up cannot use up the others' chances."""
    unsure = list(contenders(candidates, winner))
    # The others are in question only because the winner was held up, so timing them would tell nothing.
    wanted = [each.witness for each in unsure if not winner or each.least_ms * A_TIE < winner.likely_ms]
    latency = winner and winner.result.latency_ms
    if unsure and winner and latency and (latency.is_upper_bound or latency.low * A_TIE < latency.median):
        wanted.append(winner)
    return min(filter(_may_tell_more, wanted), key=lambda each: each.retries, default=None)


def _may_tell_more(candidate: Candidate) -> bool:
    if candidate.stage is Stage.MEASURED:
        return candidate.measurements < _MAX_MEASUREMENTS
    return candidate.is_alive and sum(not is_held_up(each) for each in candidate.quick.values()) < _MAX_CLEAN_LOOKS


def doubts(candidates: list[Candidate], winner: Candidate | None) -> Iterator[str]:
    """Why another variant may be the better one."""
    unsure, claim = list(contenders(candidates, winner)), "may be faster" if winner else "may meet `max_latency_ms`"
    held = [each for each in unsure if any(is_held_up(one.result) for one in (each.witness, winner) if one)]
    if held:
        remedy = "tune again when the device is quiet and cool"
        yield f"{_names(held)} {claim}, but other programs or throttling kept holding up the timings; {remedy}"
    if others := [each for each in unsure if each not in held]:
        yield f"{_names(others)} {claim}, but the timings vary too much to tell"
    if not winner:
        return
    unchecked = [each for each in candidates if each.result.status is Status.UNCHECKED and each.result.latency_ms]
    if faster := [each for each in unchecked if each.is_alive and median_ms(each.result) < median_ms(winner.result)]:
        yield f"{_names(faster)} ran faster, but nothing could prove the answers right"
    if failed := [each for each in candidates if each.result.status is Status.FAILED]:
        yield f"{_names(failed)} failed, and may be faster once that is put right"


def _names(candidates: Iterable[Candidate]) -> str:
    return some_of((each.variant.id for each in candidates), 4)
