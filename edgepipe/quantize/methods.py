"""A tensor's range, from what calibration saw of it."""

import numpy as np

from edgepipe.quantize.statistics import Seen
from edgepipe.runner.tensors import Array

_SHRINKS = (1, 0.85, 0.7, 0.55, 0.4, 0.3, 0.2)
_KL_BINS = 1024
_FEWEST_DRAWN = 256  # fewer say nothing of the tails


def range_of(seen: Seen, method: str, percentile: float = 100, with_held_out: bool = True) -> list[float]:
    lows, highs = seen.ends(with_held_out)
    low, high = float(lows.min()), float(highs.max())
    if method == "minmax" or seen.drawn.size < _FEWEST_DRAWN or low == high:
        return [low, high]
    if method == "percentile":
        return [float(each) for each in np.percentile(seen.drawn, [100 - percentile, percentile])]
    if method == "kl":
        bound = _least_divergence(np.abs(seen.drawn[seen.drawn != 0]), max(-low, high), 255 if low >= 0 else 128)
        return [max(low, -bound), min(high, bound)]
    return least_error(seen.drawn, low, high)


def rounded(values: Array, low: float, high: float) -> Array:
    step, zero_point = scale_of(low, high)
    result: Array = np.clip(np.rint(values / step), -zero_point, 255 - zero_point) * step
    return result


def scale_of(low: float, high: float) -> tuple[float, int]:
    """For 0 to 255."""
    step = max(max(high, 0) - min(low, 0), 1e-12) / 255
    return step, round(-min(low, 0) / step)


def least_error(values: Array, low: float, high: float, weights: Array | float = 1) -> list[float]:
    def error(ends: tuple[float, float]) -> float:
        return float(np.square((rounded(values, *ends) - values) * weights).sum())

    if high > 0:
        _, high = min(((low, high * shrink) for shrink in _SHRINKS), key=error)
    if low < 0:
        low, _ = min(((low * shrink, high) for shrink in _SHRINKS), key=error)
    return [low, high]


def _least_divergence(sizes: Array, peak: float, levels: int) -> float:
    """The bound at which the histogram, merged into as many bins as int8 has levels, is nearest to what it was."""
    counts = np.histogram(sizes, _KL_BINS, (0, peak))[0].astype(np.float64)

    def divergence(bins: int) -> float:
        inside, level = counts[:bins], np.arange(bins) * levels // bins
        clipped = np.append(inside[:-1], counts[bins - 1 :].sum())
        used = clipped > 0
        merged = (np.bincount(level, inside) / np.maximum(np.bincount(level, used), 1))[level]
        before, after = clipped[used], np.maximum(merged[used], 0.1)
        return float((before / before.sum() * np.log(before / before.sum() / (after / after.sum()))).sum())

    return peak * min(range(_KL_BINS, levels - 1, -16), key=divergence) / _KL_BINS if sizes.size else peak
