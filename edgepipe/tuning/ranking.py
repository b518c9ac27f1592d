"""How timed variants compare."""

from edgepipe.results.document import VariantResult

A_TIE = 1.05  # of two latencies
_SAME_COSINE = 0.001
_SAME_SIZE = 1.05
_UNSEEN_SLOWDOWN = 2  # that no counter shows: a busy twin of the core, a hypervisor, another user of the GPU


def median_ms(result: VariantResult) -> float:
    assert result.latency_ms
    return result.latency_ms.median


def is_held_up(result: VariantResult) -> bool:
    return result.latency_ms is None or result.latency_ms.is_upper_bound


def fastest_run_ms(result: VariantResult) -> float:
    assert result.latency_ms
    return min(result.latency_ms.means or map(min, result.latency_ms.samples))


def best_case_ms(result: VariantResult) -> float:
    """Its fastest run, less the share in which any thread waited for a core."""
    latency = result.latency_ms
    if latency is None or latency.throttled:
        return 0
    return fastest_run_ms(result) * _none_waiting(result)


def least_ms(processes: list[VariantResult]) -> float:
    """The least that a quiet device may give, judging by processes that were not held up.

    Noise only slows a process. One alone may have met much of it; the nearer the best two agree, the less they did.
    """
    best, *others = sorted(median_ms(each) * _none_waiting(each) for each in processes)
    return best / min([_UNSEEN_SLOWDOWN, *(each / best for each in others if best)])


def _none_waiting(result: VariantResult) -> float:
    return (1 - (result.waiting_share or 0)) ** (result.threads or 1)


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
