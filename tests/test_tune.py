"""tune: through the command line, and its search on an eight-core phone whose latencies are made up."""

import dataclasses
import json
import math
import random
from collections import defaultdict

import numpy as np
import pytest
import yaml
import zoo
from lab.fixture import PHONE
from project import QUICK
from test_snpe import SM8550, snapdragon

from edgepipe.devices.facts import Facts
from edgepipe.engine.result import Outcome, State
from edgepipe.manifest.load import load_manifest
from edgepipe.planning.variants import VariantTasks
from edgepipe.results.document import Accuracy, ModelFile, Status, VariantResult
from edgepipe.results.latency import summarize
from edgepipe.tuning.document import Stage
from edgepipe.tuning.doubts import doubts
from edgepipe.tuning.lines import manifest_lines
from edgepipe.tuning.ranking import frontier
from edgepipe.tuning.search import Search
from edgepipe.tuning.space import Space, kept_axes

EIGHT_CORES = Facts("id", "android", "aarch64", "cpu", ["asimdhp"], 8, [[7], [4, 5, 6], [0, 1, 2, 3]])


def tune(project, *args, status=0):
    return project.cli("tune", "net.yaml", "--json", *QUICK, *args, status=status)


def candidates(answer, device=0):
    return {each["variant"]["id"]: each | each["variant"] for each in answer["devices"][device]["candidates"]}


def test_the_winner_passes_the_gates_is_measured_afresh_and_alone_is_published(project):
    entry = {"threads": 1, "options": {"optimization": "extended"}, "gates": {"max_error": 0.0001}}
    zoo.classifier_project(project, runtimes={"mine": {"runtime": "onnxruntime", **entry}})
    protocol = "benchmark={processes: 2, warmup: 0, min_runs: 7, min_seconds: 0}"
    answer = tune(project, "--keep", "threads", "--set", protocol, "--out", "out")
    found, winner = candidates(answer), "host/mine/cpu/fp32/t1"
    assert {name: (each["status"], each["stage"]) for name, each in found.items()} == {
        winner: ("ok", "measured"),
        "host/mine/cpu/int8/t1": ("gate_failed", "checked"),
        "host/mine/gpu/fp32": ("skipped", "not_run"),
    }
    assert (answer["devices"][0]["winner"], answer["devices"][0]["frontier"]) == (winner, [winner])
    assert [len(process) for process in found[winner]["latency_ms"]["samples"]] == [7, 7]
    assert [each for each in answer.ran if each[:4] in ("try ", "time")] == [f"try {winner}", *[f"time {winner}"] * 2]
    assert "failed  load" not in answer.stderr

    run_dir = project / answer["run"]["run_dir"]
    assert sorted(each.name for each in run_dir.parent.iterdir()) == [".gitignore", run_dir.name, "models"]
    assert [each.name for each in (project / "out/net/models/host/mine").iterdir()] == ["cpu-fp32-t1"]
    assert [each["id"] for each in json.loads((run_dir / "results.json").read_text())["variants"]] == [winner]
    assert json.loads((run_dir / "tune.json").read_text()) == json.loads(answer.stdout)

    assert answer["manifest_lines"] in answer.stderr
    (kept,) = load_manifest(project / "net.yaml", [f"runtimes={answer['manifest_lines'].partition(':')[2]}"]).variants
    assert (kept.id, kept.options["optimization"], kept.gates.max_error) == (winner, "extended", 0.0001)

    vendor = (
        "--set",
        "runtimes.mine.quantize={method: vendor, keep_float: a}",
        "--only",
        "*/cpu/*",
        "--keep",
        "threads",
    )
    assert tune(project, *vendor)["notes"][0].startswith("mine was not quantized, since a vendor's calibrator")

    late = tune(project, "--only", "*/fp32/t1", "--set", "gates.max_latency_ms=0.000001", "--out", "late", status=3)
    assert (late["devices"][0]["winner"], late["manifest_lines"]) == (None, None)
    assert "max_latency_ms" in candidates(late)[winner]["error"]
    assert not (project / "late/net/models").exists()


def test_an_unchecked_variant_does_not_win_and_an_absent_device_fails_unless_it_is_optional(project):
    still = zoo.model("g (float[1,4] x) => (float[1,4] y) { a = Mul(x, tiny)  y = Add(a, one) }", tiny=1e-7, one=1.0)
    project.write("net.onnx", still)
    project.env.pop("NO_SUCH_BOARD", None)
    devices = {"host": "local", "away": {"url": "${NO_SUCH_BOARD}", "optional": True}}
    project.manifest(model="net.onnx", runtimes=["onnxruntime"], devices=devices)
    answer = tune(project, "--only", "*/cpu/fp32/t1")
    assert [each["winner"] for each in answer["devices"]] == [None, None]
    assert [each["status"] for device in (0, 1) for each in candidates(answer, device).values()] == [
        "unchecked",
        "skipped",
    ]
    assert "No winner on host: nothing could prove" in answer.stderr
    assert "int8 was not tried" in answer["notes"][0]
    needed = tune(project, "--only", "away/*", "--set", "devices.away.optional=false", status=2)
    assert "NO_SUCH_BOARD is not set" in needed.stderr
    assert "matches no variant" in tune(project, "--only", "*/int8", status=2)["error"]


def test_a_phone_is_searched_by_cluster_and_an_emulated_one_has_no_winner(project, lab):
    cpus = "phone/sys/devices/system/cpu"
    lab.write({f"{cpus}/cpu0/cpufreq/cpuinfo_max_freq": 1_800_000, f"{cpus}/cpu1/cpufreq/cpuinfo_max_freq": 2_800_000})
    project.write("net.onnx", zoo.dense())
    devices, sdks = {"phone": lab.fast_phone()}, {"onnxruntime": lab.sdk}
    project.manifest(model="net.onnx", runtimes=["onnxruntime"], devices=devices, sdks=sdks)
    (emulated,) = tune(project, "--keep", "backend")["devices"]
    assert (emulated["winner"], "emulated" in emulated["why_none"]) == (None, True)
    assert not [each for each in emulated["candidates"] if each["variant"]["latency_ms"]]

    snapdragon(lab, SM8550)  # which runs its programs natively
    answer = tune(project, "--only", "*/big", "--only", "*/little")
    found = candidates(answer)
    assert list(found) == [f"phone/onnxruntime/cpu/fp32/t1/{cores}" for cores in ("big", "little")]
    winner = found[answer["devices"][0]["winner"]]
    cores = yaml.safe_load(answer["manifest_lines"])["runtimes"]["onnxruntime"]["cores"]
    assert (winner["stage"], winner["cpus"]) == ("measured", {"big": [1], "little": [0]}[cores])


def space_of(project, keep=(), settings=(), **sections):
    project.manifest(model="net.onnx", devices={"phone": PHONE}, **sections)
    loaded = load_manifest(project / "net.yaml", settings)
    space = Space(loaded, kept_axes(loaded.manifest.runtimes, keep, settings), {"phone": EIGHT_CORES}, None)
    return space, [each for each in space.widened().variants if space.admits(each)]


def test_the_space_follows_the_device_and_keeps_what_the_command_line_fixes(project):
    def values(axis, variants, **where):
        return {getattr(each, axis) for each in variants if where.items() <= vars(each).items()}

    runtimes = {"mnn": {"backend": "opencl", "threads": 5}, "snpe": {}}
    _, variants = space_of(project, runtimes=runtimes)
    assert values("backend", variants, label="mnn") == {"cpu", "opencl", "vulkan", "metal", "cuda"}
    assert values("precision", variants) == {"fp32", "fp16"}
    assert values("threads", variants, label="mnn", backend="cpu", cores=None) == {1, 2, 3, 4, 5, 6, 8}
    assert values("threads", variants, cores="big") == values("threads", variants, cores="little") == {1, 2, 3, 4}
    assert values("cores", variants, backend="opencl") == values("threads", variants, label="snpe") == {None}

    _, variants = space_of(project, ["backend"], ["runtimes.mnn.precision=fp16"], runtimes=runtimes, calibration="p")
    assert [each.id for each in variants] == ["phone/mnn/opencl/fp16", "phone/snpe/cpu/fp32", "phone/snpe/cpu/int8"]

    twins = {"mnn": {}, "same": {"runtime": "mnn", "backend": "gpu"}, "low": {"runtime": "mnn", "options": {}}}
    twins["low"]["options"]["power"] = "low"
    space, variants = space_of(project, runtimes=twins)
    assert len(set(map(space.identity, variants))) * 3 == len(variants) * 2


class MadeUpPhone:
    """In place of the engine. `latency` gets a variant, and whether the timing is a full one.

    `noise` gets a variant and how many processes came before. It gives how many times slower its runs are, and
    "disturbed" or "throttled" where the device would show that.
    """

    def __init__(self, latency, noise=lambda variant, clock: (1, None)):
        self.outcomes = defaultdict(lambda: Outcome(None, State.RAN))
        self._latency, self._noise, self._processes = latency, noise, {}

    def quick_timing(self, tasks, checked, limits, turn):
        return f"try{turn} {tasks.variant.id}"

    def timed_again(self, tasks, attempt):
        return dataclasses.replace(tasks, timings=[f"time{attempt} {tasks.variant.id}"])

    def read(self, tasks):
        variant = tasks.variant
        result = VariantResult(variant.id, "phone", None, "mnn", "cpu", variant.precision, variant.threads, Status.OK)
        cosine, size = (0.98, 100) if variant.precision == "int8" else (1, 400)
        result.model, result.accuracy = ModelFile(None, size, "", None), Accuracy("real", 9, cosine, 1, {}, {}, {})
        if tasks.timings:
            times, signs = zip(*(self._process(variant, task) for task in tasks.timings), strict=True)
            result.latency_ms = summarize(list(times), "disturbed" in signs, "throttled" in signs)
            result.waiting_share = 0.7 * ("disturbed" in signs)
            if result.latency_ms.median > (variant.gates.max_latency_ms or math.inf):
                result.status = Status.GATE_FAILED
        return result

    def _process(self, variant, task):
        if task not in self._processes:
            slowdowns, sign = self._noise(variant, len(self._processes))
            runs = self._latency(variant, task.startswith("time")) * np.atleast_1d(slowdowns)
            self._processes[task] = runs.tolist(), sign
        return self._processes[task]


def usual_latency(variant, in_full=False):
    """A little core takes four times as long, and holds the others up."""
    on_little = variant.cores == "little" or variant.threads > 4
    one_thread = {"fp32": 100, "fp16": 55, "int8": 30}[variant.precision] * (4 if on_little else 1)
    return one_thread / variant.threads**0.8 * (1 if variant.cores else 1.1)


def search_phone(project, phone, **sections):
    space, variants = space_of(project, ["backend"], runtimes=["mnn"], calibration="photos", **sections)
    tasks = [VariantTasks(each, trial="load", gate="judge", timings=[f"time {each.id}"]) for each in variants]
    search = Search(phone, space.loaded.manifest, tasks)
    return search, [task.split()[-1] for step in search.steps() for task in step if " " in task]


def doubts_of(search):
    return list(doubts(search.candidates, search.winner))


def test_the_search_finds_the_best_without_timing_what_cannot_catch_up(project):
    search, timed = search_phone(project, MadeUpPhone(usual_latency))
    variants = [each.variant for each in search.candidates]
    assert search.winner.variant == min(variants, key=usual_latency)
    assert [each for each in search.candidates if each.stage is Stage.MEASURED] == [search.winner]
    assert len(timed) < len(variants)  # an exhaustive search takes three processes for each
    assert all("cannot catch up" in each.reason for each in search.candidates if each.variant.id not in timed)
    best = frontier([each.result for each in search.ranked()])
    assert [each.id for each in best] == ["phone/mnn/cpu/int8/t4/big", "phone/mnn/cpu/fp16/t4/big"]
    assert not doubts_of(search)


def test_a_leader_that_was_lucky_loses_when_it_is_measured_afresh(project):
    def latency(variant, in_full):
        return 1 if variant.id.endswith("int8/t8") and not in_full else usual_latency(variant)

    search, _ = search_phone(project, MadeUpPhone(latency))
    assert search.winner.variant.id == "phone/mnn/cpu/int8/t4/big"  # which the lucky one had ruled out


BEST = "phone/mnn/cpu/int8/t4/big"


def crowded(variant):
    """One thread takes its turns, while several stall each other."""
    return 3 if variant.threads == 1 else 20, "disturbed"


def test_a_throttled_timing_drops_nothing_and_puts_the_winner_in_doubt(project):
    anchor = "phone/mnn/cpu/int8/t1/big"
    phone = MadeUpPhone(usual_latency, lambda variant, _: (30, "throttled") if variant.id == anchor else (1, None))
    search, _ = search_phone(project, phone)
    assert search.winner.variant.id == BEST
    (doubt,) = doubts_of(search)
    assert doubt.startswith(f"{anchor} may be faster, but other programs or throttling")


def test_a_device_that_stays_busy_gets_a_guess_that_says_so(project):
    search, timed = search_phone(project, MadeUpPhone(usual_latency, lambda variant, _: crowded(variant)))
    assert search.winner.variant.threads == 1
    assert "kept holding up the timings" in doubts_of(search)[0]
    assert len(timed) < 2 * len(search.candidates)

    # One run in three finds the device quiet.
    phone = MadeUpPhone(usual_latency, lambda variant, _: ([1, *[crowded(variant)[0]] * 2], "disturbed"))
    search, _ = search_phone(project, phone)
    assert (search.winner.variant.id, bool(doubts_of(search))) == (BEST, True)


@pytest.mark.parametrize("gates", [{}, {"max_latency_ms": 10}])
def test_whichever_timings_are_held_up_a_winner_is_right_or_in_doubt(project, gates):
    sure = 0
    for seed in range(30):
        draw = random.Random(seed)
        start = draw.randrange(30)
        busy = {*range(start, start + draw.randrange(12)), *draw.sample(range(60), draw.randrange(12))}
        phone = MadeUpPhone(
            usual_latency, lambda variant, clock, busy=busy: crowded(variant) if clock in busy else (1, None)
        )
        search, _ = search_phone(project, phone, gates=gates)
        if not doubts_of(search):
            assert search.winner.variant.id == BEST, seed
            sure += 1
    assert sure >= 27  # it measures again, rather than give up


def test_no_one_process_that_was_slow_without_a_sign_changes_the_winner(project):
    _, timed = search_phone(project, MadeUpPhone(usual_latency))
    for slow in range(len(timed)):
        phone = MadeUpPhone(usual_latency, lambda _, clock, slow=slow: (1.9 if clock == slow else 1, None))
        search, _ = search_phone(project, phone)
        assert (search.winner.variant.id, doubts_of(search)) == (BEST, []), slow


def test_a_runtime_that_cannot_take_the_method_is_searched_in_float_alone(project):
    _, variants = space_of(project, runtimes=["ncnn", "mnn"], calibration="photos", quantize="vendor")
    assert {each.label for each in variants if each.precision == "int8"} == {"mnn"}
    assert {each.label for each in variants} == {"ncnn", "mnn"}


@pytest.mark.parametrize("second_threads", [1, 2])
def test_the_lines_give_each_device_its_own_winner(project, second_threads):
    runtimes = {"fast": {"runtime": "mnn", "options": {"power": "high"}}}
    sections = {"model": "net.onnx", "devices": dict.fromkeys("abc", "local"), "sdks": {"fast": "sdk"}}
    project.manifest(runtimes=runtimes, **sections)
    loaded = load_manifest(project / "net.yaml")
    first, second, _ = loaded.variants
    winners = [dataclasses.replace(first, threads=1), dataclasses.replace(second, threads=second_threads)]
    project.manifest(**sections | yaml.safe_load(manifest_lines(loaded, winners)))
    kept = load_manifest(project / "net.yaml")
    assert [(each.device, each.threads) for each in kept.variants] == [("a", 1), ("b", second_threads)]
    assert {(each.runtime, each.options["power"]) for each in kept.variants} == {("mnn", "high")}
    assert kept.variants[1].label in kept.manifest.sdks
