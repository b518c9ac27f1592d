"""The gates on outputs whose damage is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from zoo import normal

from edgepipe.results.gates import output_failures, thresholds, why_unchecked
from edgepipe.results.similarity import Comparison


def likeness(reference, candidate, classifies=False):
    comparison = Comparison(classifies)
    for pair in zip(reference, candidate, strict=True):
        comparison.add(*pair)
    return comparison.likeness()


def failures(reference, candidate, precision="int8", classifies=False, **stated):
    found = likeness(reference, candidate, classifies)
    return "\n".join(output_failures(found, thresholds(precision, stated), classifies))


def rounded(values):
    step = (values.max() - min(0, values.min())) / 255
    return np.round(values / step) * step


LOGITS = normal(32, 1, 100) * 4
FACES = 1 / (1 + np.exp(5 - 1.5 * normal(32, 1, 500, 1)))
SCORES = np.concatenate([1 - FACES, FACES], -1)
DETECTIONS = np.concatenate([320 + 100 * normal(32, 1, 4, 200), 1 / (1 + np.exp(5 - 2 * normal(32, 1, 20, 200)))], 2)


@pytest.mark.parametrize("reference", [LOGITS, SCORES], ids=["logits", "scores"])
def test_rounding_passes_as_int8_and_not_as_float(reference):
    assert not failures(reference, rounded(reference))
    assert not failures(reference, reference * (1 + 1e-6), "fp32")
    assert failures(reference, reference + 0.03 * normal(*reference.shape, seed=1) * np.abs(reference).mean(), "fp32")


@pytest.mark.parametrize("reference", [LOGITS, SCORES, DETECTIONS], ids=["logits", "scores", "detections"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda good: np.broadcast_to(good.mean(0), good.shape),
        lambda good: np.roll(good, 1, axis=0),
        lambda good: good * 0,
        lambda good: good * 2,
        lambda good: np.where(good == good.max(), np.nan, good),
        lambda good: good[..., :-1],
    ],
    ids=["constant", "shuffled", "zero", "doubled", "one NaN", "short"],
)
def test_a_dead_output_fails(reference, damage):
    assert failures(reference, damage(reference))


def test_a_constant_fails_although_its_cosine_is_high_and_the_gate_is_loosened():
    constant = np.broadcast_to(SCORES.mean(0), SCORES.shape)
    assert likeness(SCORES, constant).cosine > 0.998
    assert "does not follow its input" in failures(SCORES, constant, min_cosine=0.5)


def test_scores_rounded_to_zero_beside_boxes_fail():
    assert not rounded(DETECTIONS)[:, :, 4:].any()
    assert likeness(DETECTIONS, rounded(DETECTIONS)).cosine > 0.9999
    assert "channels 4 to 23 of 24" in failures(DETECTIONS, rounded(DETECTIONS))
    apart = np.concatenate([rounded(DETECTIONS[:, :, :4]), rounded(DETECTIONS[:, :, 4:])], 2)
    assert not failures(DETECTIONS, apart)


@pytest.mark.parametrize("samples", [2, 3, 4, 8])
def test_few_samples_tell_lost_scores_from_channels_that_are_small_by_luck(samples):
    alarms = []
    for seed in range(30):
        logits, noise = (normal(samples, 1, 1000, seed=seed + each) * 3 for each in (0, 100))
        for last_layer in (np.asarray, lambda values: np.maximum(values, 0)):
            alarms += [failures(last_layer(logits), rounded(last_layer(logits + 0.08 * noise)))]
        box_and_score = np.concatenate([320 + 30 * logits[..., :4], 0.3 + 0.02 * noise[..., :1]], -1)
        assert "channel 4 of 5" in failures(box_and_score, rounded(box_and_score))
    assert sum(map(bool, alarms)) <= 1


def test_agreement_counts_only_where_float_is_confident():
    def with_top_two_swapped(top, second):
        reference = normal(20, 1, 500) * 0.5
        candidate = reference.copy()
        for sample in range(20):
            reference[sample, 0, sample : sample + 2] = top, second
            candidate[sample, 0, sample : sample + 2] = second, top
        return failures(reference, candidate, classifies=True)

    assert "on 20 confident samples, agreement 0" in with_top_two_swapped(12, 11.5)
    assert not with_top_two_swapped(4, 3.9)


def test_class_numbers_must_be_equal_not_near():
    classes = np.arange(500, 532).reshape(32, 1)
    assert "share of equal values" in failures(classes, classes + 1)


def test_a_reference_that_barely_varies_proves_nothing():
    still = 1 + 1e-5 * normal(8, 1, 10)
    assert "barely varies" in why_unchecked({"y": likeness(still, still)}, has_metric_gates=False)
    anchors = np.ones((32, 4))
    assert not why_unchecked({"y": likeness(LOGITS, LOGITS), "anchors": likeness(anchors, anchors)}, False)


@given(st.integers(2, 9), st.lists(st.integers(2, 5), min_size=1, max_size=3), st.floats(0, 3), st.integers(0, 99))
def test_running_sums_match_the_plain_formulas(samples, shape, noise, seed):
    reference = normal(samples, *shape, seed=seed).astype(float) + 2
    candidate = reference + noise * normal(samples, *shape, seed=seed + 1)

    def cosine(a, b):
        return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)

    found, mean = likeness(reference, candidate), reference.mean(0)
    assert found.cosine == pytest.approx(np.mean(list(map(cosine, reference, candidate))))
    assert found.centered_cosine == pytest.approx(cosine(reference - mean, candidate - mean))
    assert found.error == pytest.approx(np.linalg.norm(candidate - reference) / np.linalg.norm(reference), abs=1e-6)
