"""Files in a runtime's own format."""

import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import zoo
from hypothesis import given
from hypothesis import strategies as st

from edgepipe.errors import InputError, TaskError
from edgepipe.measure.ports import axes_between, pair
from edgepipe.measure.translate import from_own, to_own


def made_by_edgepipe(project, runtime, name):
    zoo.classifier_project(project, runtimes={runtime: {"precision": "int8"}})
    (variant,) = project.run()["variants"]
    shutil.copy(project / variant["model"]["path"], project / name)
    return variant


@pytest.mark.parametrize(
    ("runtime", "name"), [("mnn", "ready.mnn"), pytest.param("litert", "Ready.TFLITE", marks=pytest.mark.network)]
)
def test_a_quantized_file_is_measured_as_it_is_and_checked_only_with_a_reference(equipped, runtime, name):
    original = made_by_edgepipe(equipped, runtime, name)
    sections = {"preprocess": {"mean": 127.5, "std": 127.5}, "calibration": "photos"}
    equipped.manifest(model={"source": name, "task": "classification"}, runtimes=[runtime, "onnxruntime"], **sections)
    alone, other = equipped.run()["variants"]
    assert (alone["id"], alone["status"], alone["accuracy"]) == (f"host/{runtime}/cpu/int8", "unchecked", None)
    assert alone["model"]["sha256"] == hashlib.sha256((equipped / name).read_bytes()).hexdigest()
    assert (alone["model"]["int8_share"], alone["latency_ms"]["median"] > 0) == (1, True)
    assert (other["status"], f"cannot read {name}" in other["error"]) == ("skipped", True)

    checked = equipped.run("--set", "model.reference=net.onnx")["variants"][0]
    assert checked["status"] == "ok"
    assert checked["accuracy"]["cosine"] == pytest.approx(original["accuracy"]["cosine"], abs=1e-9)
    equipped.write("other.onnx", zoo.cnn(width=8))
    assert equipped.run("--set", "model.reference=other.onnx", status=3).statuses[0] == "gate_failed"
    assert "runs as it is, in int8" in equipped.run("--set", f"runtimes.{runtime}.precision=fp32", status=2).stderr

    assert f"int8, {original['model']['bytes'] / 1000:.1f} kB, for " in equipped.cli("inspect", name).stdout
    manifest = equipped.cli("init", name, "--json")["manifest"]
    assert equipped.cli("build", manifest, "--json")["variants"][0]["id"] == alone["id"]


def test_an_mnn_file_with_packed_inputs_and_weights_beside_it_is_scored_without_a_reference(project):
    project.write("net.onnx", zoo.cnn(width=128))
    files = ["--modelFile", "net.onnx", "--MNNModel", "net.mnn", "--keepInputFormat=0", "--saveExternalData"]
    converter = [sys.executable, "-m", "edgepipe.runtimes.mnn.converter", "-f", "ONNX", *files]
    subprocess.run(converter, cwd=project.folder, check=True)
    zoo.write_photos(project, count=6)
    project.write(
        "spread.py", "def spread(outputs, *_):\n    return float(sum(each['logits'].std() for each in outputs))"
    )
    model = {"source": "net.mnn", "reference": "net.onnx"}
    project.manifest(model=model, evaluation="photos", metrics={"spread": "spread.py:spread"}, runtimes=["mnn"])
    (checked,) = project.run()["variants"]
    assert checked["status"] == "ok"
    (alone,) = project.run("--set", "model.reference=null")["variants"]
    assert (alone["status"], alone["accuracy"]["cosine"]) == ("unchecked", None)
    assert alone["accuracy"]["metrics"] == pytest.approx(checked["accuracy"]["reference"], rel=1e-4)
    project.write("dense.onnx", zoo.dense())
    assert "the reference has x [1, 16]" in project.run("--set", "model.reference=dense.onnx", status=2).stderr
    (project / "net.mnn.weight").unlink()
    assert "keeps weights in a second file" in project.run(status=2).stderr
    whole = (project / "net.mnn").read_bytes()
    project.write("net.mnn", whole[: len(whole) // 2])
    assert "net.mnn is cut short" in project.run(status=2).stderr


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("net.tflite", b"\x1c\0\0\0TFL3\0\0", "net.tflite is cut short"),
        ("net.tflite", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("net.mnn", b"\x1c\0\0\0TFL3" + bytes(40), "is a TFLite file; set `model.format: tflite`"),
    ],
)
def test_a_bad_file_is_named(project, name, content, message):
    project.write(name, content)
    project.manifest(model=name, runtimes=["litert", "mnn"])
    assert message in project.run(status=2).stderr


@pytest.mark.network
@pytest.mark.long
def test_a_real_int8_tflite_file_follows_its_float_original(equipped, test_data, lab_packages):
    folder = test_data / "models/mlperf-tiny"
    equipped.manifest(
        model={"source": str(folder / "vww_96_int8.tflite"), "reference": str(folder / "vww_96_float.tflite")},
        preprocess={"std": 255},
        evaluation={"source": str(test_data / "photos/evaluation"), "count": 8},
        runtimes={"litert": {}, "armnn": {"backend": "CpuRef"}},
        sdks={"armnn": str(lab_packages / "armnn-20.08")},
    )
    for variant in equipped.run()["variants"]:
        assert (variant["status"], variant["precision"], variant["accuracy"]["cosine"] > 0.999) == ("ok", "int8", True)
        options = json.loads((equipped / variant["model"]["path"]).with_name("options.json").read_text())
        assert options["inputs"][0]["zero_point"] == -128


@given(st.lists(st.integers(1, 4), min_size=3, max_size=5), st.booleans())
def test_any_tensor_survives_the_way_to_a_files_layout_and_back(shape, channels_last):
    array = zoo.normal(*shape)
    own = np.moveaxis(array, 1, -1) if channels_last else array
    port = {"name": "own", "stands_for": "x", "dtype": "float32", "shape": list(own.shape)}
    sent = to_own({"x": array}, [port])["own"]
    assert sent.flags.c_contiguous
    assert np.array_equal(sent, own) or own.shape == array.shape  # equal shapes are taken for one layout
    assert np.array_equal(from_own(sent, port, {"dtype": "float32", "shape": shape}), array)


def test_ports_pair_by_name_and_then_by_shape_and_values_are_never_bent():
    def port(name, *shape):
        return {"name": name, "dtype": "uint8", "shape": list(shape)}

    own = [port("q", 1, 2), port("r", 1, 4), port("b:0", 1, 2)]
    paired = pair("outputs", [port("boxes", 1, 4), port("b", 1, 2), port("a", 1, 2)], own)
    assert [each["name"] for each in paired] == ["r", "b:0", "q"]
    with pytest.raises(InputError, match="the reference has c"):
        pair("outputs", [port("c", 1, 3)], own)
    assert axes_between([1, 2, 6], [1, 3, 4]) is None
    sample, plain = {"b": np.array([[0.5, 300]], np.float32)}, paired[1]
    assert to_own(sample, [plain | {"scale": 0.25, "zero_point": 3}])["b:0"].tolist() == [[5, 255]]
    with pytest.raises(TaskError, match="cannot hold"):
        to_own(sample, [plain])
