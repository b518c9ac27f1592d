"""Data sets, through the command line."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import zoo
from PIL import Image

COLOURS = {"red": (200, 20, 40), "green": (10, 180, 30), "blue": (0, 50, 220)}


def colour_project(project, **sections):
    project.write("net.onnx", zoo.channel_means())
    for name, colour in COLOURS.items():
        for shade in range(2):
            project.write(f"val/{name}{shade}.png", Image.new("RGB", (20, 10), tuple(each + shade for each in colour)))
    model = {"source": "net.onnx", "task": "classification"}
    project.manifest(**{"model": model, "evaluation": "val", "runtimes": ["onnxruntime"]} | sections)


def write_labels(project, label_of):
    rows = [f"{name}{shade}.png,{label_of(number, name)}" for number, name in enumerate(COLOURS) for shade in range(2)]
    project.write("labels.csv", "\n".join(rows))


def accuracy(answer):
    return answer["variants"][0]["accuracy"]


def test_labels_score_the_model_and_preprocessing_reaches_it(project):
    colour_project(project, evaluation={"source": "val", "labels": "labels.csv"})
    write_labels(project, lambda number, name: name)
    project.write("classes.txt", "red\ngreen\nblue\n")
    named = ("--set", "model.classes=classes.txt")
    assert accuracy(project.run(*named))["metrics"] == {"top1": 1, "top5": 1}
    swapped = project.run(*named, "--set", "preprocess.color=bgr", "--set", "gates.metrics.top1.min=0.9", status=3)
    assert accuracy(swapped)["reference"]["top1"] == pytest.approx(1 / 3)
    assert "top1 0.333 is below 0.9" in swapped.stderr


def test_labels_that_count_from_one_are_shifted_and_it_is_said(project):
    colour_project(project, evaluation={"source": "val", "labels": "labels.csv"})
    write_labels(project, lambda number, name: number + 1)
    answer = project.run()
    assert accuracy(answer)["metrics"]["top1"] == 1
    assert "shifted by -1" in answer.stderr


def test_sub_folders_are_labels(project):
    colour_project(project, evaluation="sorted")
    for number, colour in enumerate(COLOURS.values()):
        project.write(f"sorted/{number}/same name.png", Image.new("RGB", (9, 9), colour))
    assert accuracy(project.run())["metrics"]["top1"] == 1


def test_numbered_folders_may_count_in_text_order(project):
    project.write("net.onnx", zoo.model("g (float[1,12] x) => (float[1,12] y) { y = Relu(x) }"))
    for position, name in enumerate(sorted(map(str, range(12)))):
        project.write(f"val/{name}/a.npy", np.eye(12)[position])
    project.manifest(model={"source": "net.onnx", "task": "classification"}, evaluation="val", runtimes=["mnn"])
    assert accuracy(project.run())["metrics"]["top1"] == 1


def test_junk_is_counted_a_broken_image_is_named_and_nothing_is_an_error(project):
    colour_project(project)
    for junk in (".DS_Store", "._red0.png", "notes.txt"):
        project.write(f"val/{junk}", "junk")
    answer = project.run()
    assert accuracy(answer)["samples"] == 6
    assert "skipped 3 other files" in answer.stderr

    project.write("val/empty.jpg", b"")
    project.write("val/half.png", project.write("whole.png", zoo.photo(0)).read_bytes()[:300])
    message = project.run(status=2).stderr
    assert "val/empty.jpg: the file is empty" in message
    assert "val/half.png: the image is damaged" in message

    (project / "none").mkdir()
    assert "no images" in project.run("--set", "evaluation=none", status=2).stderr


@pytest.mark.parametrize(
    ("source", "count"),
    [("val/r*.png", 2), ("val.zip", 6), ("val.tar.gz", 6), ("list.txt", 3), (["val/r*", "val/b*"], 4)],
)
def test_globs_archives_and_lists_are_data_sets(project, source, count):
    colour_project(project, evaluation={"source": source})
    for kind in ("zip", "gztar"):
        shutil.make_archive(project / "val", kind, project.folder, "val")
    project.write("list.txt", b"\xef\xbb\xbfval\\red0.png\r\n\r\nval/blue1.png\r\n./val/green0.png")
    assert accuracy(project.run())["samples"] == count


def test_the_hold_out_goes_by_photo_and_is_counted(project):
    zoo.classifier_project(project, calibration={"source": "photos", "crops": 3}, runtimes=["onnxruntime"])
    for number in range(20):
        shutil.copy(project / f"photos/{number}.png", project / f"photos/copy of {number}.png")
    answer = project.run("--set", "runtimes.onnxruntime.precision=int8")
    assert accuracy(answer)["samples"] == 4 * 3
    assert "also calibrate" not in answer.stderr
    reused = project.run("--set", "runtimes.onnxruntime.precision=int8", "--set", "evaluation=photos/1*")
    assert "11 of 11 evaluation files also calibrate" in reused.stderr


def test_tensors_are_fed_by_name(project):
    two = "g (float[1,4] b, int64[1,3] a, float[1] gain) => (float[1,4] y, float[1,3] z)"
    project.write("net.onnx", zoo.model(two + "{ y = Mul(b, gain)  z = Cast<to=1>(a) }"))
    (project / "val").mkdir()
    for number in range(4):
        np.savez(project / f"val/{number}.npz", a=[number, 1, 2], b=np.full(4, number + 0.5))
    project.write("m.py", "def total(outputs, labels, transforms):\n    return sum(o['y'].sum() for o in outputs)")
    model = {"source": "net.onnx", "inputs": {"gain": {"value": 10}}}
    project.manifest(model=model, evaluation="val", metrics={"total": "m.py:total"}, runtimes=zoo.BOTH)
    assert [each["accuracy"]["metrics"] for each in project.run()["variants"]] == [{"total": 320}] * 2
    np.savez(project / "val/9.npz", a=[0.5, 1, 2], b=np.ones(4))
    assert '9.npz: "a" is int64' in project.run(status=2).stderr


def test_the_users_function_reads_any_file_and_its_errors_have_a_line(project):
    project.write("net.onnx", zoo.dense())
    for number in range(3):
        project.write(f"val/{number}.dat", str(number))
    code = "import numpy\ndef load(path):\n    return {'x': numpy.sin(numpy.arange(16) * int(open(path).read()))}"
    project.write("prep.py", code)
    project.manifest(model="net.onnx", preprocess={"function": "prep.py:load"}, evaluation="val", runtimes=["mnn"])
    assert accuracy(project.run())["samples"] == 3
    project.write("val/3.dat", "three")
    assert "val/3.dat: prep.py:3: ValueError" in project.run(status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count memory in other units")
def test_memory_does_not_grow_with_the_number_of_samples(project):
    project.write(
        "net.onnx",
        zoo.model("g (float[1,3,256,256] x) => (float[1,3,256,256] y) { y = Conv(x, w) }", w=zoo.normal(3, 3, 1, 1)),
    )
    zoo.write_photos(project)
    peak = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1).ru_maxrss)"
    )

    def peak_mb(crops):
        calibration = {"source": "photos", "crops": crops}
        runtimes = {"onnxruntime": {"precision": "int8"}}
        project.manifest(model="net.onnx", calibration=calibration, runtimes=runtimes, benchmark={"processes": 1})
        project.cli("cache", "prune", "--all")
        command = [sys.executable, "-c", peak, sys.executable, "-m", "edgepipe", "run", "net.yaml", "-j", "1"]
        return int(subprocess.check_output(command, cwd=project.folder, env=project.env).split()[-1]) / 1000

    few = peak_mb(1)
    assert few > 70, "the workers are counted"
    assert peak_mb(25) < few + 60, "500 samples are 390 MB"
