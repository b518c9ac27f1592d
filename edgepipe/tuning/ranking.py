"""How timed variants compare."""

import math
from collections.abc import Iterator, Mapping

from edgepipe.errors import some_of
from edgepipe.results.document import VariantResult

_SAME_COSINE = 0.001
_SAME_SIZE = 1.05


def median_ms(result: VariantResult) -> float:
    assert result.latency_ms
    return result.latency_ms.median


def best_case_ms(result: VariantResult) -> float:
    """Its fastest run, less the share in which any thread waited for a core. Losers are dropped on this alone."""
    latency = result.latency_ms
    if latency is None or latency.throttled:
        return 0
    none_waiting = (1 - (result.waiting_share or 0)) ** (result.threads or 1)
    return min(latency.means or map(min, latency.samples)) * none_waiting


def covers(one: VariantResult, other: VariantResult) -> bool:
    """Whether `one` is about as accurate and about as small, or better."""
    assert one.model and other.model
    return _fidelity(one) >= _fidelity(other) - _SAME_COSINE and one.model.bytes <= other.model.bytes * _SAME_SIZE


def _fidelity(result: VariantResult) -> float:
    accuracy = result.accuracy
    if accuracy is None:
        return 0
    return accuracy.metrics.get("top1", 0) if accuracy.cosine is None else accuracy.cosine


def frontier(fastest_first: list[VariantResult]) -> list[VariantResult]:
    """Those that are more accurate or smaller than each faster one of them."""
    found: list[VariantResult] = []
    for result in fastest_first:
        if not any(covers(faster, result) for faster in found):
            found.append(result)
    return found


def doubts(
    winner: VariantResult, rivals: list[VariantResult], unchecked: list[VariantResult], bounds: Mapping[str, float]
) -> Iterator[str]:
    """Why another variant may be the better one. `bounds` has, by id, the least that more threads could take."""
    assert winner.latency_ms
    if winner.latency_ms.throttled:
        yield "the device was throttled, so the winner's latency is an upper bound; cool it, and tune again"
    if winner.latency_ms.disturbed:
        yield "other programs held up the winner, so its latency is an upper bound; tune again when it is quiet"
    held = [each for each in rivals if each.latency_ms and each.latency_ms.is_upper_bound]
    # One thread that is held up stalls the others, so then even the best case may be too long.
    hopes = {each.id: min(best_case_ms(each), bounds.get(each.id, math.inf)) for each in held}
    if hopeful := [name for name, hope in hopes.items() if hope < median_ms(winner)]:
        yield f"{some_of(hopeful, 4)} may be faster, but ran disturbed or throttled"
    if quicker := [each.id for each in rivals if each.id not in hopes and median_ms(each) < winner.latency_ms.low]:
        yield f"{some_of(quicker, 4)} had a lower median in quick timings than the winner in full"
    if faster := [each.id for each in unchecked if median_ms(each) < median_ms(winner)]:
        yield f"{some_of(faster, 4)} ran faster, but nothing could prove the answers right"
