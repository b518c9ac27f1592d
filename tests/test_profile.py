"""profile: every runtime's layers through the command line, and the readers on what the profilers print."""

import json
import os
from pathlib import Path

import pytest
import zoo
from test_snpe import NEW, SM8550, sdks, snapdragon, user  # noqa: F401  fixtures

from edgepipe.profiling.layers import add_shares, by_type, layers_of_runs
from edgepipe.profiling.profiler import Call, find_profiler

PROTOCOL = ["--set", "benchmark={processes: 1, warmup: 1, min_runs: 5, min_seconds: 0}"]
ONE_THREAD = {"threads": 1}
NATIVE = {"url": "local", "runner": "native"}


def lopsided():
    """Its second convolution has over a hundred times the work of either other one."""
    return zoo.model(
        """g (float[1,3,24,32] x) => (float[1,2,24,32] y) {
            a = Conv(x, first)  b = Relu(a)
            heavy = Conv<pads=[2,2,2,2]>(b, wide)  c = Relu(heavy)  y = Conv(c, last) }""",
        first=zoo.normal(64, 3, 1, 1),
        wide=zoo.normal(64, 64, 5, 5) / 40,
        last=zoo.normal(2, 64, 1, 1),
    )


def profile(project, *args, status=0):
    return project.cli("profile", "net.yaml", "--json", *PROTOCOL, *args, status=status)


def assert_finds_the_heavy_layer(found):
    assert (found["why_none"], found["runs"]) == (None, 5), found["id"]
    layers = found["layers"]
    products = [each for each in layers if "Conv" in each["type"] or "Fully Connected" in each["type"]]
    assert [each["calls"] for each in products] == [1, 1, 1], found["id"]
    assert products[1] == max(layers, key=lambda each: each["time"]), found["id"]
    assert products[1]["where"].lower().startswith("cpu")
    assert found["totals"] == {"ms": pytest.approx(sum(each["time"] for each in layers))}
    assert found["totals"]["ms"] > found["profiled_run_ms"] / 100  # so the unit is right
    assert sum(each["share"] for each in found["types"]) == pytest.approx(1)
    assert sum(each["layers"] for each in found["types"]) == len(layers)


@pytest.mark.network
def test_each_python_runtime_finds_the_heavy_layer_apart_from_the_timing(equipped):
    equipped.write("net.onnx", lopsided())
    equipped.manifest(model="net.onnx", runtimes=dict.fromkeys(("onnxruntime", "mnn", "ncnn"), ONE_THREAD))
    answer = profile(equipped, "--top", "1")
    for found in answer["variants"]:
        assert_finds_the_heavy_layer(found)
    assert [each.split()[0] for each in answer.ran[-6:]] == ["time"] * 3 + ["profile"] * 3
    assert [len(each["latency_ms"]["samples"]) for each in answer["run"]["variants"]] == [1] * 3
    assert answer.stderr.count("slowest 1 layers") == 3
    assert json.loads((equipped / answer["run"]["run_dir"] / "profile.json").read_text()) == json.loads(answer.stdout)


@pytest.mark.network
def test_litert_is_profiled_with_both_runners(equipped):
    equipped.write("net.onnx", lopsided())
    equipped.manifest(model="net.onnx", devices={"host": "local", "native": NATIVE}, runtimes={"litert": ONE_THREAD})
    python, native = profile(equipped)["variants"]
    assert_finds_the_heavy_layer(python)
    assert_finds_the_heavy_layer(native)
    assert [each["type"] for each in python["layers"]] == [each["type"] for each in native["layers"]]


def test_onnx_runtime_is_profiled_on_a_phone_and_labelled_as_emulated(project, lab):
    project.write("net.onnx", lopsided())
    devices, runtimes = {"phone": lab.fast_phone()}, {"onnxruntime": ONE_THREAD}
    project.manifest(model="net.onnx", runtimes=runtimes, devices=devices, sdks={"onnxruntime": lab.sdk})
    answer = profile(project)
    assert_finds_the_heavy_layer(answer["variants"][0])
    assert "emulated: these times say nothing" in answer.stderr


@pytest.mark.parametrize("runtime", ["mnn", "ncnn"])
def test_native_adapters_with_a_real_sdk(project, runtime):
    if not (sdk := os.environ.get(variable := f"EDGEPIPE_TEST_{runtime.upper()}_SDK")):
        pytest.skip(f"{variable} does not name an SDK")
    project.write("net.onnx", lopsided())
    sections = {"devices": {"it": NATIVE}, "sdks": {runtime: str(Path(sdk).resolve())}}
    project.manifest(model="net.onnx", runtimes={runtime: ONE_THREAD}, **sections)
    assert_finds_the_heavy_layer(profile(project)["variants"][0])


def test_a_branch_is_counted_once_and_what_cannot_be_profiled_says_why(project):
    project.write("net.onnx", zoo.ODD_MODELS["branch"])
    project.manifest(model="net.onnx", runtimes={"onnxruntime": {"precision": ["fp32", "fp16"]}, "mnn": {}})
    answer = profile(project)
    branching, impossible, mnn = answer["variants"]
    kinds = {each["type"] for each in branching["layers"]}
    assert ("If" in kinds, len(kinds & {"Tanh", "Neg"})) == (False, 1)
    assert (mnn["layers"], mnn["totals"]) == ([], {})
    assert f"No profile: {mnn['why_none']}" in answer.stderr
    assert "branches" in mnn["why_none"]
    assert impossible["why_none"] == "it was not timed (skipped)"


def test_snpe_gives_a_dsp_s_cycles_as_cycles(user, lab, sdks):  # noqa: F811
    snapdragon(lab, SM8550)
    user.env["QAIRT_SDK_ROOT"] = sdks[NEW]
    phone = {"phone": {"url": lab.fast_phone()["url"]}}
    user.write("net.onnx", zoo.dense())
    zoo.write_tensors(user, (1, 16), count=4)
    data = dict.fromkeys(("calibration", "evaluation"), "tensors")
    user.manifest(model="net.onnx", devices=phone, runtimes={"snpe": {"backend": "dsp"}}, **data)
    answer = profile(user)
    (found,), (result,) = answer["variants"], answer["run"]["variants"]
    assert found["totals"] == {"cycles": sum(each["time"] for each in result["layers"])}
    assert ({each["where"] for each in found["layers"]}, found["types"]) == ({"dsp"}, [])


def test_arm_nn_s_events_of_both_releases():
    """Its heading says ms, and its figures are microseconds."""
    printed = """Event Sequence - Name | Duration (ms) | Start (ms) | Stop (ms) | Device
                     EnqueueWorkload  9000.000000  1000.000000  10000.000000  Unknown
                       PrepareInputs  5.000000  1001.000000  1006.000000  Unknown
                             Execute  8900.000000  1010.000000  9910.000000  Unknown
           Working Memory Allocation  2.000000  1011.000000  1013.000000  Unknown
              CopyMemGeneric_Execute  50.000000  1020.000000  1070.000000  Unknown
                 Synchronize buffers  20.000000  1030.000000  1050.000000  Unknown
   NeonConvolution2dWorkload_Execute  6000.000000  1100.000000  7100.000000  CpuAcc
my_pool:0:3_RefPooling2dWorkload_Execute  2000.000000  7200.000000  9200.000000  CpuRef

Event Stats - Name | Avg (ms) | Min (ms) | Max (ms) | Total (ms) | Count
                     EnqueueWorkload  9000  9000  9000  9000  1
"""
    assert find_profiler("armnn").read(printed) == [
        [
            ("step 1", "CopyMemGeneric", "unknown", 0.05),
            ("step 2", "Convolution2d", "CpuAcc", 6),
            ("my_pool:0:3", "Pooling2d", "CpuRef", 2),
        ]
    ]


def test_a_layer_s_time_is_the_median_over_runs_of_the_sum_of_its_calls():
    runs = [[Call("a", "Conv", "cpu", first), *[Call("b", "Add", "cpu", 0.5)] * 2] for first in (3, 900, 2)]
    layers = layers_of_runs(runs)
    types = by_type(layers, add_shares(layers))
    assert [(each.name, each.time, each.calls, each.share) for each in layers] == [("a", 3, 1, 0.75), ("b", 1, 2, 0.25)]
    assert [(each.type, each.share) for each in types] == [("Conv", 0.75), ("Add", 0.25)]
