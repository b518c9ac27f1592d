"""SNPE: the parsers on real output, and the whole path through a strict stand-in for the SDK."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import zoo
from lab.fixture import PHONE
from project import QUICK
from snpe_stand_in.install import MIDDLE, NEW, OLD, compile_programs, install

from edgepipe.devices.socs import name_soc, same_soc
from edgepipe.runtimes.snpe.checkup import verdict
from edgepipe.runtimes.snpe.diag import misplaced, parse_diagnosis
from edgepipe.runtimes.snpe.messages import explain, has_failed, warnings_in

EXAMPLE = Path(__file__).parent.parent / "manifests/inception_v3_snpe.yaml"
SM8550, SM8250, SM8350 = 519, 356, 415


@pytest.fixture
def transcript(test_data):
    return lambda name: (test_data / "snpe-output" / f"{name}.txt").read_text()


@pytest.fixture(scope="session")
def sdks(lab_packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("snpe")
    programs = compile_programs(lab_packages / "sdk", folder)
    return {each: str(install(folder / f"my sdk {each[:3]}", each, programs)) for each in (NEW, MIDDLE, OLD)}


@pytest.fixture
def user(project):
    """One who has sourced nothing."""
    for name in ("SNPE_ROOT", "QAIRT_SDK_ROOT"):
        project.env.pop(name, None)
    project.env["SNPE_PYTHON"] = sys.executable
    return project


def snapdragon(lab, soc_id):
    """The phone as one that runs its programs natively, and names its chip only by number."""
    properties = ["ro.product.cpu.abilist=x86_64", "ro.build.version.sdk=34", f"ro.serialno={soc_id}"]
    lab.sh(f"printf '%s\\n' {' '.join(properties)} > $LAB_RUN/prop")
    lab.sh("mount --bind $LAB_RUN/prop $LAB/phone/system/build.prop")
    lab.write({"phone/sys/devices/soc0/soc_id": soc_id})


def cubes():
    """Its image and one output have the same shape either way round. It reads an output, and has awkward names."""
    network = zoo.model(
        """g (float[1,4,4,4] x, float[1,3] z) => (float[1,4,4,4] a, float[1,2,4,4] b, float[1,3] c) {
            a = Conv(x, w)  b = Conv(a, v)  c = Tanh(z) }""",
        w=zoo.normal(4, 4, 1, 1),
        v=zoo.normal(2, 4, 1, 1, seed=1),
    )
    return zoo.renamed(network, {"z": "../in 1", "b": "/head/out:0", "c": "a,b"})


@pytest.mark.parametrize(
    ("name", "total_us", "backend", "count", "last"),
    [
        ("2.9_cpu", 26458, "cpu", 2, ("100", 21, "us")),
        ("2.9_gpu", 11676, "gpu", 2, ("100", 46, "us")),
        ("2.9_dsp", 3318, "dsp", 3, ("100", 18292, "cycles")),
        ("2.15_dsp", 27976045, "dsp", 538, ("Output OpId_3", 11084, "cycles")),
        ("2.37_cpu", 69, "cpu", 6, ("_sequential_1/dense_2_1/Softmax", 1, "us")),
        ("2.37_dsp", 1328, "dsp", 8, ("Output OpId_3", 6038, "cycles")),
    ],
)
def test_real_diagview_output(transcript, name, total_us, backend, count, last):
    found = parse_diagnosis(transcript(f"diagview_{name}"))
    assert (found.total_us, found.backends, len(found.layers)) == (total_us, {backend}, count)
    assert tuple(found.layers[-1].values()) == (*last, backend)
    assert misplaced(found, backend) is None
    assert misplaced(found, "aip") == f"SNPE ran on {backend}, not aip"


def test_one_layer_on_the_cpu_is_a_fall_back(transcript):
    text = transcript("diagview_2.37_dsp").replace("2152 cycles : DSP", "0 NONE : CPU")
    assert misplaced(parse_diagnosis(text), "dsp") == "SNPE ran sequential_1/dense_2_1/Softmax:OpId_42 on cpu, not dsp"


def test_real_errors_get_remedies_and_real_successes_pass(transcript, test_data):
    for name, remedy in {
        "netrun_2.26_fail_1002_op_validation": "cannot run the layer /model.22/Sigmoid_1.",
        "netrun_fail_311_bad_container": "damaged or cut short",
        "api_2.19_fail_7005_invalid_op": "refuses the layer Unsqueeze_48",
    }.items():
        assert has_failed(transcript(name))
        assert remedy in explain(transcript(name))
    successes = {each.stem: each.read_text() for each in test_data.glob("snpe-output/*_ok*.txt")}
    assert len(successes) >= 9
    assert not [name for name, text in successes.items() if has_failed(text)]
    assert [warning for text in successes.values() for warning in warnings_in(text)] == [
        "Layer detection_out of type SsdDetectionOutput not supported by GPU runtime"
    ]
    assert verdict(transcript("validator_1.66_dsp_pass"), "dsp")[0] == "ok"
    assert verdict(transcript("qnn_validator_gpu_pass"), "gpu")[0] == "ok"
    assert verdict(transcript("qnn_validator_gpu_pass"), "dsp")[0] == "problem"
    state, message = verdict(transcript("validator_1.x_dsp_fail"), "dsp")
    assert (state, "test signature" in message) == ("problem", True)


def test_a_chip_is_known_by_any_of_its_names_and_a_shared_codename_proves_nothing():
    assert name_soc(None, "519", "Snapdragon") == name_soc("SM8550P", "536", None) == "SM8550"
    assert name_soc("SM8635", "614", "pineapple") == "SM8635"
    assert not same_soc(name_soc(None, "614", "pineapple"), "SM8650")
    assert same_soc(name_soc(None, None, "kalama"), "sm8550-ab")
    assert same_soc("QCS6490", "SM7325")
    assert name_soc(None, "i.MX8MP", "NXP board") == "NXP board"


def test_with_no_sdk_the_example_fails_at_once_and_says_where_to_get_one(user):
    started = time.monotonic()
    answer = user.cli("run", EXAMPLE, status=2)
    assert time.monotonic() - started < 2 * (1 + os.getloadavg()[0])
    assert "https://www.qualcomm.com/" in answer.stderr
    assert not answer.ran
    assert not list(user.store.glob("blobs/*"))


def test_a_wrong_sdk_or_setting_gets_its_remedy_and_other_runtimes_go_on(user):
    user.write("net.onnx", zoo.dense())
    user.write("downloads/qairt/snpe-1.17.0/bin/x86_64-linux-clang/tool", "")
    user.manifest(model="net.onnx", runtimes=["snpe"])
    for setting, remedy in {
        "sdks.snpe=downloads": "Name the folder inside it: qairt/snpe-1.17.0",
        "sdks.snpe=downloads/qairt/snpe-1.17.0": "SNPE 1.17.0 is too old",
        "sdks.snpe=${SNPE_ROOT}": "SNPE_ROOT is not set",
        "sdks.snpe=https://example.com/sdk.zip": "name the one folder that it is unpacked in",
        "runtimes={snpe: {threads: 2, options: {udo_packages: 'step://udo/out'}}}": 'unknown step "udo"',
    }.items():
        assert remedy in user.run("--set", setting, status=2).stderr
    assert user.run("--set", "runtimes=[snpe, onnxruntime]", status=2).statuses == ["failed", "ok"]


def test_the_example_gives_its_table_and_a_silent_fall_back_fails(user, lab, sdks):
    snapdragon(lab, SM8550)
    user.env["QAIRT_SDK_ROOT"] = sdks[NEW]
    zoo.classifier_project(user)
    zoo.write_photos(user, "others", count=30, first=100)
    small = ["model.source=net.onnx", "steps=", "preprocess=", "calibration.source=photos"]
    small += ["evaluation={source: others, crops: 1}"]  # more than a detailed run takes
    small += ["calibration.crops=1", "benchmark={processes: 2, min_runs: 3, min_seconds: 0}"]
    command = ["run", EXAMPLE, "--json", *(part for each in small for part in ("--set", each))]
    first = user.cli(*command)
    assert list(first.variants) == ["phone/snpe/cpu/fp32", "phone/snpe/gpu/fp16", "phone/snpe/dsp/int8"]
    assert "prepare snpe in int8 for sm8550" in first.ran
    assert b"\nper_channel 1\n" in (user / first["variants"][2]["model"]["path"]).read_bytes()
    assert not [note for note in first["notes"] if "cache" in note]
    for each in first["variants"]:
        latency = each["latency_ms"]
        assert (each["status"], each["backend_used"], each["runtime_version"]) == ("ok", each["backend"], NEW)
        assert each["accuracy"]["cosine"] > 0.99
        assert each["speedup"] == first["variants"][0]["latency_ms"]["median"] / latency["median"]
        assert (latency["p90"], latency["samples"], latency["runs"], len(latency["means"])) == (None, [], [3, 3], 2)
        assert [each[key] for key in ("load_ms", "first_run_ms", "peak_memory_mb", "threads")] == [None] * 4
        assert {layer["backend"] for layer in each["layers"]} == {each["backend"]}
        assert each["model"]["int8_share"] == (each["precision"] == "int8")
    sent = set(lab.sh("find $LAB/phone/data/local/tmp -name 'lib*' -printf '%f\\n'").split())
    assert {name for name in sent if "V" in name or "Qnn" in name} == {"libSnpeHtpV73Stub.so", "libSnpeHtpV73Skel.so"}
    for file in (each for each in (user / "results").rglob("*") if each.is_file()):
        assert str(user.root.parent).encode() not in file.read_bytes(), file

    # The same SDK in another place builds and sends nothing, and a cached check does not vouch for a timing.
    os.rename(sdks[NEW], moved := f"{sdks[NEW]} moved")
    user.env["QAIRT_SDK_ROOT"] = moved
    lab.write({"phone/sys/faults/fallback": 1})
    try:
        second = user.cli(*command, *QUICK, status=1)
        doctor = user.cli("doctor", EXAMPLE, status=1).stdout
    finally:
        os.rename(moved, sdks[NEW])
    assert (second.statuses, second["tasks"]["ran"]) == (["ok", "ok", "failed"], 0)
    assert [each["uploaded_bytes"] for each in second["variants"]] == [0] * 3
    assert "SNPE ran on cpu, not dsp" in second["variants"][2]["error"]
    assert second["variants"][2]["latency_ms"] is None
    assert "snpe-platform-validator passes" in next(line for line in doctor.splitlines() if "snpe/gpu" in line)
    assert "snpe-platform-validator fails" in next(line for line in doctor.splitlines() if "snpe/dsp" in line)


@pytest.mark.long
def test_every_layout_of_sdk_and_of_tensor_on_the_phone_and_the_board(user, lab, sdks):
    snapdragon(lab, SM8350)
    lab.write({"board/sys/devices/soc0/soc_id": SM8250})
    user.write("net.onnx", cubes())
    for number in range(20):
        np.savez(
            user.write(f"data/{number}.npz", b""),
            **{"x": zoo.normal(1, 4, 4, 4, seed=number), "../in 1": zoo.normal(1, 3, seed=number)},
        )
    phone = {"runtime": "snpe", "devices": "phone"}
    runtimes = {
        "old": {"runtime": "snpe", "backend": ["dsp", "aip"]},
        "middle": phone | {"backend": "dsp", "precision": ["w8a16", "fp16"]},
        "classic": phone
        | {"convert": {"args": ["--out_node", "a", "--out_node", "/head/out:0", "--out_node", "edgepipe_output_2"]}},
        "mixed-up": phone | {"options": {"channels_last": {"x": False}}},
        "snpe": {"backend": "npu", "devices": "board"},
    }
    stated = {"old": sdks[OLD], "mixed-up": sdks[OLD], "middle": sdks[MIDDLE]}
    stated["snpe"] = {"source": sdks[NEW], "python": user.env["SNPE_PYTHON"]}
    devices = {"phone": PHONE, "board": lab.ssh("board")}
    user.manifest(model="net.onnx", calibration="data", devices=devices, sdks=stated, runtimes=runtimes)
    answer = user.run("--only", "phone", "--only", "*/aip", "--only", "*/npu", status=3)
    assert {name: each["status"] for name, each in answer.variants.items()} == {
        "phone/old/dsp/int8": "ok",
        "phone/old/aip/int8": "skipped",
        "board/old/aip/int8": "ok",
        "phone/middle/dsp/w8a16": "ok",
        "phone/middle/dsp/fp16": "skipped",
        "phone/classic/cpu/fp32": "ok",
        "phone/mixed-up/cpu/fp32": "gate_failed",
        "board/snpe/npu/int8": "ok",
    }
    assert not [note for note in answer["notes"] if "cache" in note]
    assert any("the shape of x, a does not show its layout" in note for note in answer["notes"])
    assert answer.variants["board/snpe/npu/int8"]["emulated"]

    def layouts(variant):
        record = json.loads((user / answer.variants[variant]["model"]["path"]).with_name("model.json").read_text())
        return [port.get("axes") for port in (*record["inputs"], *record["outputs"])]

    last = [0, 2, 3, 1]
    assert layouts("phone/old/dsp/int8") == [last, None, last, last, None]
    assert layouts("phone/classic/cpu/fp32") == [None, None, None, last, None]
    assert layouts("board/snpe/npu/int8") == [None] * 5

    ready = {"source": answer.variants["phone/old/dsp/int8"]["model"]["path"]}
    runtimes = {"snpe": {"backend": ["gpu", "dsp"]}}
    user.manifest(
        model=ready | {"reference": "net.onnx"}, evaluation="data", devices={"phone": PHONE}, runtimes=runtimes
    )
    user.env["SNPE_ROOT"] = sdks[NEW]
    assert "Another release made the DLC" in user.run(status=2).stderr


def test_operators_chips_and_settings_that_the_sdk_lacks(user, lab, sdks):
    snapdragon(lab, 603)  # a Hexagon v73 that edgepipe's table lacks
    lab.write({"phone/sys/devices/soc0/machine": "QCS8550"})
    user.env["SNPE_ROOT"] = sdks[NEW]
    text = "g (float[1,16] x) => (float[1,8] y) { a = MatMul(x, w)  b = Selu(a)  y = Softsign(b) }"
    user.write("net.onnx", zoo.model(text, w=zoo.normal(16, 8) / 4))
    zoo.write_tensors(user, (1, 16))
    user.write("selu.json", json.dumps({"UdoPackage_0": {"UDO_PACKAGE_NAME": "Selu"}}))
    for folder, parts in {"x86-64_linux_clang": "Reg ImplCpu", "x86_64": "Reg ImplCpu", "dsp_v68": "ImplDsp"}.items():
        for part in parts.split():
            user.write(f"Selu/libs/{folder}/libUdoSelu{part}.so", part)

    def entry(backend="cpu", precision=None, **options):
        udo = {"udo_configs": "selu.json", "udo_packages": "Selu"}
        return {"runtime": "snpe", "backend": backend, "precision": precision, "options": udo | options}

    failing = {
        "plain": ({"runtime": "snpe"}, "The converter lacks the operator onnx_selu"),
        "flag": (entry() | {"convert": {"args": ["--nonsense"]}}, "does not take --nonsense; correct `convert.args`"),
        "gpu": (entry("gpu"), "This backend cannot run the layer"),
        "unlisted": (entry("dsp"), "does not know the SoC QCS8550"),
        "newer": (entry("dsp", "fp16", hexagon=79), "has no skeleton for Hexagon v79"),
        "wrong": (entry("dsp", "fp16", hexagon=69), "This backend does not start on the device"),
        "signed": (entry("dsp", "fp16", hexagon=73, process_domain="signed"), "the other `process_domain`"),
        "profile": (entry(perf_profile="extreme_power_saver"), "has no perf_profile extreme_power_saver; choose from"),
        "float": (entry("cpu", "int8", quantize_args=["--float_fallback"]), "made a DLC in fp32, not int8"),
        "python": (entry(), "This Python does not suit the SDK"),
    }
    runtimes = {label: settings for label, (settings, _) in failing.items()}
    runtimes["udo"] = entry(["cpu", "dsp"], ["fp32", "int8"], hexagon=73, perf_profile="burst")
    user.write("bare/python", f'#!/bin/sh\nexec {sys.executable} -S "$@"\n').chmod(0o755)
    (user / "sdk").symlink_to(sdks[NEW])
    stated = {"python": {"source": "sdk", "python": "bare/python"}}
    user.manifest(model="net.onnx", calibration="tensors", devices={"phone": PHONE}, runtimes=runtimes, sdks=stated)
    answer = user.run(status=2)
    for variant, (_, remedy) in zip(answer["variants"], failing.values(), strict=False):
        assert (variant["status"], variant["latency_ms"]) == ("failed", None), variant["id"]
        assert remedy in variant["error"]
    assert answer.statuses[len(failing) :] == ["ok", "ok", "skipped", "ok"]
    assert any("of type Softsign not supported by GPU runtime" in note for note in answer["notes"])
    assert sdks[NEW] not in answer.stdout + "".join(each.read_text() for each in (user / "results").rglob("*.log"))


def test_a_build_needs_no_device_and_its_dlc_runs_as_it_is(user, sdks):
    user.env["SNPE_ROOT"] = sdks[MIDDLE]
    text = "g (float[1,4,4,4] x) => (float[1,4,4,4] y) { y = Conv(x, w) }"
    user.write("net.onnx", zoo.model(text, w=zoo.normal(4, 4, 1, 1)))
    target = {"os": "android", "abi": "arm64-v8a"}
    devices = {soc: {"url": "adb://nobody", "target": target | {"soc": soc}} for soc in ("SM8450", "SM8550", "SM8250")}
    user.manifest(
        model="net.onnx", devices=devices, runtimes={"snpe": {"backend": ["dsp", "gpu"], "precision": "fp16"}}
    )
    built = user.build()
    assert built.statuses == ["unchecked"] * 4 + ["skipped", "unchecked"]
    assert len({each["model"]["sha256"] for each in built["variants"] if each["model"]}) == 3
    assert (
        "has no snpe-net-run for android armeabi-v7a"
        in user.build("--set", "devices.SM8450.target.abi=armv7", status=2).stderr
    )

    path = built["variants"][1]["model"]["path"]
    user.manifest(model={"source": path, "reference": "net.onnx"}, runtimes={"snpe": {"backend": ["cpu", "dsp"]}})
    answer = user.run()
    assert answer.statuses == ["ok", "skipped"]
    assert answer["variants"][0]["model"]["sha256"] == built["variants"][1]["model"]["sha256"]
    assert user.run("--set", "model.reference=").statuses == ["unchecked", "skipped"]
    assert user.cli("inspect", path, "--json")["inputs"][0]["shape"] == [1, 4, 4, 4]
    user.write("cut.dlc", b"PK")
    assert "damaged or cut short" in user.run("--set", "model.source=cut.dlc", status=2).stderr


@pytest.mark.skipif(not os.environ.get("SNPE_ROOT"), reason="SNPE_ROOT does not name a real SDK")
def test_a_real_sdk(project):
    """On this machine's CPU, and with EDGEPIPE_TEST_SNAPDRAGON, a device's URL, on all three of its units."""
    devices, runtimes = {"host": "local"}, {"snpe": {"devices": "host"}}
    if url := os.environ.get("EDGEPIPE_TEST_SNAPDRAGON"):
        devices["chip"] = url
        runtimes["units"] = {"runtime": "snpe", "backend": ["cpu", "gpu", "dsp"], "devices": "chip"}
    zoo.classifier_project(project, devices=devices, runtimes=runtimes)
    assert set(project.run().statuses) == {"ok"}
    target = {"url": "adb://nobody", "target": {"os": "android", "abi": "arm64-v8a", "soc": "SM8350"}}
    zoo.classifier_project(project, devices={"phone": target}, runtimes={"snpe": {"backend": "dsp"}})
    assert project.build().statuses == ["unchecked"]
