"""Qualcomm's real compiler and emulator."""

import json
import os
import platform
import sys
import zipfile

import pytest
import zoo
from project import QUICK

pytestmark = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs x86-64 Linux")


def emulator(soc, **settings):
    return {"url": "local", "target": {"os": "linux", "abi": "x86_64", "soc": soc}, **settings}


def test_both_precisions_compile_for_each_chip_and_are_checked_but_never_timed(project):
    runtimes = {"qnn": {"precision": ["int8", "w8a16"]}, "slow": {"runtime": "qnn", "gates": {"max_latency_ms": 1e6}}}
    runtimes["slow"] |= {"devices": "new", "quantize": {"keep_float": "a"}}
    zoo.classifier_project(project, devices={"new": emulator("SM8650"), "old": emulator("kalama")}, runtimes=runtimes)
    answer = project.run()
    assert answer.statuses == ["ok"] * 4 + ["unchecked"]
    assert answer.ran.count("calibrate") == 1
    small, wide, old, _, mixed = answer["variants"]
    assert 0.99 < small["accuracy"]["cosine"] < wide["accuracy"]["cosine"] < 0.9999999
    for variant in answer["variants"]:
        assert (variant["backend_used"], variant["emulated"], variant["latency_ms"]) == ("htp", True, None)
    first, second, last = 24 * 32 * 16 * 27, 12 * 16 * 16 * 144, 160
    assert (small["model"]["int8_share"], wide["model"]["int8_share"]) == (1, 1)
    assert mixed["model"]["int8_share"] == pytest.approx((second + last) / (first + second + last))
    assert "max_latency_ms was not judged" in mixed["error"]
    assert "emulated" in answer.stderr.split("new/qnn/npu/int8 ")[-1].splitlines()[0]

    folder, other = ((project / each["model"]["path"]).parent for each in (small, old))
    assert sorted(os.listdir(folder)) == ["model.dlc", "model.onnx", "model_qnn.bin", "options.json", "recipe.json"]
    assert small["model"]["bytes"] == sum((folder / name).stat().st_size for name in ("model.onnx", "model_qnn.bin"))
    assert (folder / "model_qnn.bin").read_bytes() != (other / "model_qnn.bin").read_bytes()
    assert "model" in zipfile.ZipFile(folder / "model.dlc").namelist()
    session = json.loads((folder / "options.json").read_text())["settings"]["session"]
    assert session == {"session.disable_cpu_ep_fallback": "1"}


def test_a_wrong_chip_or_an_operator_for_the_cpu_is_refused(project):
    text = "g (float[1,8,1] x) => (float[1,8,2] y) { a = MatMul(x, w)  [spectrum] y = DFT(a) }"
    project.write("net.onnx", zoo.model(text, w=[[2.0]]))
    zoo.write_tensors(project, (1, 8, 1))
    devices = {"typo": emulator("SM865O"), "old": emulator("SM8250"), "none": "local", "right": emulator("SM8650")}
    project.manifest(model="net.onnx", calibration="tensors", devices=devices, runtimes=["qnn"])
    typo, old, none, right = (each["error"] for each in project.run(status=2)["variants"])
    assert 'did you mean "SM8650"' in typo
    assert "SM8250 has a Hexagon v66 DSP and no HTP" in old
    assert "set devices.none.target.soc" in none
    assert "QNN turns down DFT (node spectrum)" in right


def test_the_native_runner_never_answers_from_the_cpu_in_qnns_place(project, lab_packages):
    zoo.classifier_project(project, devices={"it": emulator("SM8650", runner="native")}, runtimes=["qnn"])
    failed = project.run("--set", f"sdks.qnn={lab_packages}/sdk", status=1)
    assert "ONNX Runtime cannot use QNN" in failed["variants"][0]["error"]


def test_the_native_runner_runs_on_the_emulator(project):
    if not (sdk := os.environ.get("EDGEPIPE_TEST_QNN_SDK")):
        pytest.skip("EDGEPIPE_TEST_QNN_SDK does not name a folder with ONNX Runtime's and QNN's libraries and headers")
    devices = {"python": emulator("SM8650"), "native": emulator("SM8650", runner="native")}
    zoo.classifier_project(project, devices=devices, runtimes=["qnn"], sdks={"qnn": sdk})
    python, native = project.run()["variants"]
    assert (native["status"], native["runner"], native["accuracy"]) == ("ok", "native", python["accuracy"])


@pytest.mark.network
@pytest.mark.long
def test_the_example_reaches_its_cosine(project, equipped):
    manifest = project.cli("init", "--example", "inception_v3_qnn", "--json")["manifest"]
    fewer = ("--set", "evaluation.crops=1", "--set", "calibration.crops=2")  # a sample takes seconds
    (variant,) = project.cli("run", manifest, "--json", *QUICK, *fewer)["variants"]
    assert (variant["status"], variant["accuracy"]["cosine"] >= 0.98, variant["model"]["int8_share"]) == ("ok", True, 1)
