import pytest
from histories import ID, as_run, document, variant
from hypothesis import given
from hypothesis import strategies as st

from edgepipe.history.shifts import _student
from edgepipe.history.verdicts import Judge, Seen
from edgepipe.manifest.nightly import Regression
from edgepipe.results.document import Status

STEADY = [10.0, 10.1, 9.9, 10.2, 9.8, 10.0] * 3


class Nights:
    def __init__(self, latencies=STEADY, series=20):
        self.runs, self.pins, self.series = [], [], series
        for ms in latencies:
            self.night(ms)

    def night(self, *args, again=(), provenance=None, **fields):
        run = as_run(document(len(self.runs), [variant(*args, **fields)], **provenance or {}))
        judge = Judge(self.runs, self.pins, Regression(), {"loss": -1})
        run.variants[0].regression = self.last = judge.judge(Seen(run, run.variants[0]), self.series, again)
        self.runs.append(run)
        return self.last.verdict

    def pin(self, index=-1):
        self.pins.insert(0, (self.runs[index], [ID]))


def test_the_five_verdicts():
    assert Nights([]).night(10) == "no_baseline"
    verdicts = {ms: Nights().night(ms) for ms in (10.2, 10.6, 12, 8)}
    assert verdicts == {10.2: "unchanged", 10.6: "inconclusive", 12: "regressed", 8: "improved"}


def test_a_small_slowdown_is_found_on_the_second_night():
    nights = Nights()
    assert [nights.night(10.7), nights.night(10.7)] == ["inconclusive", "regressed"]
    assert "the last 2 runs agree" in nights.last.reason


def test_a_regression_is_reported_until_it_is_mended_or_pinned():
    nights = Nights()
    assert {nights.night(13) for _ in range(30)} == {"regressed"}
    assert nights.last.change == pytest.approx(0.3, abs=0.01)
    assert nights.night(10) == "unchanged"
    assert nights.night(13) == "regressed"
    nights.pin()
    assert [nights.night(13), nights.night(13), nights.night(15)] == ["unchanged", "unchanged", "regressed"]


def test_losing_an_improvement_is_a_regression():
    nights = Nights()
    assert [nights.night(ms) for ms in (7, 7, 7, 10)] == ["improved", "improved", "unchanged", "regressed"]


def test_a_reported_slowdown_never_becomes_the_baseline():
    nights = Nights([10])
    assert [nights.night(11.2) for _ in range(8)] == ["inconclusive"] + ["regressed"] * 7
    nights = Nights()
    assert {nights.night(20, again=[[]]) for _ in range(30)} == {"inconclusive"}
    assert nights.night(13) == "regressed"


def test_a_passing_model_leaves_no_trace():
    nights = Nights()
    assert [nights.night(5, cosine=0.9), nights.night(5, cosine=0.9), nights.night(10)][1:] == [
        "regressed",
        "unchanged",
    ]
    assert [nights.night(ms) for ms in (2, 10, 13)] == ["improved", "unchanged", "regressed"]


def test_a_run_that_was_not_judged_accepts_nothing():
    nights = Nights()
    nights.night(10, cosine=0.9)
    nights.runs[-1].variants[0].regression = None
    assert nights.night(10, cosine=0.9) == "regressed"


def test_new_labels_leave_a_pin_in_doubt_and_the_cosine_judged():
    def night(labels, **fields):
        return nights.night(10, provenance={"inputs": {"evaluation.labels": {"sha256": labels}}}, **fields)

    nights = Nights()
    night("old", metrics={"top1": 1.0})
    nights.pin()
    assert [night("new", metrics={"top1": 0.0}) for _ in range(3)] == ["inconclusive"] * 3
    assert night("new", metrics={"top1": 0.0}, cosine=0.9) == "regressed"


def test_only_a_pinned_baseline_sees_creep():
    rolling, pinned = Nights(), Nights()
    pinned.pin()
    creep = [10 * 1.0015**night for night in range(90)]
    assert "regressed" not in [rolling.night(ms) for ms in creep]
    assert any(pinned.night(ms) == "regressed" for ms in creep)
    assert pinned.last.against == "pinned"


def test_an_alarm_needs_every_measurement():
    assert Nights().night(13, again=[[10.0] * 5]) == "unchanged"
    assert Nights().night(13, again=[[13.0] * 5, [12.9] * 5]) == "regressed"
    assert Nights().night(13, again=[[], []]) == "inconclusive"


def test_noise_and_many_series_both_raise_the_bar():
    def detectable(nights):
        nights.night(10)
        return nights.last.detectable

    assert detectable(Nights(series=1)) < detectable(Nights()) < detectable(Nights(series=1000))
    assert detectable(Nights([10, 11, 9.2] * 6)) > 2 * detectable(Nights())


def test_a_change_of_microseconds_is_none():
    assert Nights([0.01] * 10).night(0.02) == "unchanged"


@pytest.mark.parametrize("spoilt", [{"emulated": True}, {"throttled": True}])
def test_emulated_and_throttled_runs_stay_out(spoilt):
    nights = Nights([])
    nights.night(50, **spoilt)
    assert nights.night(10) == "no_baseline"
    assert nights.night(50, **spoilt) in ("no_baseline", "inconclusive")
    assert nights.night(10) == "unchanged"


def test_a_baseline_never_crosses_devices_or_protocols():
    assert Nights().night(20, device_id="other") == "no_baseline"
    assert Nights().night(20, provenance={"benchmark": {"warmup": 0}}) == "no_baseline"
    assert Nights().night(20, runtime_version="2.0") == "regressed"


def test_a_variant_without_a_result_is_never_unchanged():
    statuses = (Status.FAILED, Status.GATE_FAILED, Status.SKIPPED)
    assert [Nights().night(None, status=each) for each in statuses] == ["regressed", "regressed", "inconclusive"]
    assert Nights([]).night(None, status=Status.FAILED) == "no_baseline"
    assert Nights().night(10, status=Status.UNCHECKED) == "inconclusive"


def test_accuracy_is_judged_apart_from_latency():
    nights = Nights()
    assert [nights.night(8, cosine=0.98) for _ in range(2)] == ["regressed"] * 2
    assert "cosine went from 0.999 to 0.98" in nights.last.reason
    other_data = {"evaluation": "1"}
    assert Nights().night(10, cosine=0.98, provenance=other_data) == "inconclusive"


@pytest.mark.parametrize(
    ("metric", "verdict"),
    [("top1", "improved"), ("nme", "regressed"), ("loss", "regressed"), ("other", "inconclusive")],
)
def test_a_metric_that_rises(metric, verdict):
    nights = Nights()
    nights.night(10, metrics={metric: 0.5})
    assert nights.night(10, metrics={metric: 0.6}) == verdict


def test_accuracy_cannot_creep_from_a_pinned_baseline():
    nights = Nights()
    nights.pin()
    assert [nights.night(10, cosine=each) for each in (0.996, 0.993)] == ["unchanged", "regressed"]


@given(st.lists(st.floats(1, 100), max_size=12), st.floats(1, 100), st.floats(1, 3))
def test_slower_is_never_better(earlier, ms, factor):
    rank = {"improved": 0, "regressed": 2}
    assert rank.get(Nights(earlier).night(ms), 1) <= rank.get(Nights(earlier).night(ms * factor), 1)


@pytest.mark.parametrize(
    ("chance", "freedom", "tabled"), [(0.005, 10, 3.169), (0.0005, 10, 4.587), (0.0005, 40, 3.551)]
)
def test_students_quantiles(chance, freedom, tabled):
    assert _student(chance, freedom) == pytest.approx(tabled, rel=0.005)
