"""`predict`, and the tasks' scores and gates, through the command line."""

import json

import numpy as np
import pytest
import zoo
from PIL import Image
from project import QUICK

BOARD = {"os": "linux", "abi": "aarch64"}
COLOURS = ["red", "lime"]


def predict(project, *arguments, status=0, file="net.yaml"):
    return project.cli("predict", file, "--json", *arguments, status=status)


def answers(answer, key, variant=0):
    return [each[key] for each in answer["variants"][variant]["predictions"]]


def metrics(answer):
    return [each["accuracy"]["metrics"] for each in answer["variants"]]


def test_classes_come_in_the_order_of_the_inputs_and_a_repeat_runs_nothing(project):
    project.write("net.onnx", zoo.channel_means())
    project.write("names.txt", f"{'red' * 20}\n{'green' * 20}\nblue\x1b[2J\n")  # long enough to pass for text
    for name, colour in {"z/x.png": "blue", "a/x.png": "red", "a/y [1].jpg": "lime"}.items():
        project.write(name, Image.new("RGB", (30, 20), colour))
    model = {"source": "net.onnx", "task": "classification", "classes": "names.txt"}
    project.manifest(model=model, runtimes=zoo.BOTH, evaluation="absent", steps={"unrelated": {"run": "false"}})
    inputs = ("z/x.png", "a", "a/x.png", "--draw", "--only", "*")
    answer = predict(project, *inputs)
    for variant in (0, 1):
        assert answers(answer, "input", variant) == ["z/x.png", "a/x.png", "a/y [1].jpg", "a/x.png"]
        assert [each[0]["index"] for each in answers(answer, "classes", variant)] == [2, 0, 1, 0]
    corners = [Image.open(project / path).getpixel((400, 300)) for path in answers(answer, "picture")]
    assert list(np.argmax(corners, 1)) == [2, 0, 1, 0]
    again = project.cli("predict", "net.yaml", *inputs[:-2])
    assert not again.ran
    assert "z/x.png on host/onnxruntime/cpu/fp32\n  1.000  blue\n" in again.stdout
    assert "mnn" not in again.stdout


@pytest.mark.long
def test_raw_outputs_of_tensors_and_bad_inputs(project):
    project.write("net.onnx", zoo.model("g (float[1,3] x) => (float[1,3] y) { y = Sqrt(x) }"))
    project.write("x.npy", np.array([4, 9, -1]))
    project.write("long.npy", np.zeros(4))
    project.manifest(model="net.onnx", runtimes=["onnxruntime"])
    (found,) = answers(predict(project, "x.npy"), "outputs")
    assert found == {"y": {"dtype": "float32", "shape": [1, 3], "values": [2, 3, None]}}
    assert "y [1, 3]: 2, 3, not finite" in project.cli("predict", "net.yaml", "x.npy").stdout
    assert "long.npy: its shape is [4]" in predict(project, "x.npy", "long.npy", status=2)["error"]
    assert 'did you mean "x.npy"' in predict(project, "y.npy", status=2)["error"]
    assert "nothing to draw" in predict(project, "x.npy", "--draw", status=2)["error"]
    (variant,) = predict(project, "x.npy", "--set", "model.task=classification", status=1)["variants"]
    assert (variant["status"], variant["error"]) == ("failed", "for x.npy, y holds NaN or infinity")


@pytest.mark.long
def test_scoring_that_finds_the_background_last_asks_for_the_offset(project):
    network = "g (float[1,3,8,8] x) => (float[1,4] y) { m = ReduceMean<axes=[2,3], keepdims=0>(x)  y = MatMul(m, w) }"
    project.write("net.onnx", zoo.model(network, w=np.eye(3, 4)))
    project.write("names.txt", "red\nlime\nblue")
    for colour in ("red", "lime", "blue"):
        project.write(f"val/{colour}/0.png", Image.new("RGB", (8, 8), colour))
    model = {"source": "net.onnx", "task": "classification", "classes": "names.txt"}
    project.manifest(model=model, evaluation={"source": "val"}, runtimes=["onnxruntime"])
    assert "label_offset: 0" in project.run(status=2).stderr
    assert "taken for a background" in predict(project, "val/red/0.png")["notes"][0]
    stated = ("--set", "evaluation.label_offset=0")
    assert metrics(project.run(*stated))[0]["top1"] == 1
    answer = predict(project, "val/red/0.png", *stated)
    assert (answers(answer, "classes")[0][0]["name"], answer["notes"]) == ("red", [])


def tile_detector():
    """As YOLOv8: each tile of 64 pixels is a box, whose scores are how red and how green it is."""
    y, x = np.mgrid[32:256:64, 32:384:64]
    return zoo.model(
        """g (float[1,3,256,384] image) => (float[1,6,24] found) {
            a = AveragePool<kernel_shape=[64,64], strides=[64,64]>(image)
            b = Concat<axis=1>(tiles, a)
            c = Conv(b, w)
            found = Reshape(c, shape) }""",
        w=np.diag([384, 384, 384, 384, 1, 1, 0.0])[:6, :, None, None],
        tiles=np.stack([x, y, *np.full((2, 4, 6), 64.0)])[None] / 384,
        shape=[1, 6, 24],
    )


def detector_project(project, **sections):
    """Photos of 192x64, which the letterbox doubles and puts between bars of one tile."""
    images, annotations = [], []
    for number in range(6):
        photo, left, top = Image.new("RGB", (192, 64)), 32 * number, 32 * (number % 2)
        photo.paste(COLOURS[number % 2], (left, top, left + 32, top + 32))
        project.write(f"val/{number}.png", photo)
        images.append({"id": number, "file_name": f"{number}.png", "width": 192, "height": 64})
        annotations.append({"image_id": number, "category_id": 7 - number % 2, "bbox": [left, top, 32, 32]})
    categories = [{"id": 7, "name": "red"}, {"id": 6, "name": "lime"}]
    project.write("val.json", json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    project.write("net.onnx", tile_detector())
    project.write("names.txt", "\n".join(COLOURS))
    defaults = {
        "model": {"source": "net.onnx", "task": "detection", "classes": "names.txt"},
        "preprocess": {"resize": {"mode": "letterbox", "pad": 0, "interpolation": "nearest"}, "std": 255},
        "evaluation": {"source": "val", "labels": "val.json"},
        "runtimes": ["onnxruntime"],
    }
    project.manifest(**defaults | sections)


def test_a_detector_is_drawn_scored_and_gated(project):
    detector_project(project, gates={"metrics": {"map": {"min": 0.9}}})
    answer = predict(project, "val/3.png", "--draw")
    assert answers(answer, "detections") == [
        [{"index": 1, "name": "lime", "score": 1, "box": pytest.approx([96, 32, 128, 64])}]
    ]
    picture = np.asarray(Image.open(project / answers(answer, "picture")[0]))
    assert picture[150, 96 * 3, 0] > 0  # the photo is three times as large, and had no red
    assert not picture[:, : 90 * 3].any()
    perfect = dict.fromkeys(["map", "map50", "map_vs_float", "map50_vs_float"], 1)
    assert metrics(project.run("--set", "evaluation.crops=3")) == [perfect]
    project.write("names.txt", "\n".join(reversed(COLOURS)))
    assert "map 0 is below 0.9" in project.run(status=3)["variants"][0]["error"]
    project.write("val/2.png", Image.new("RGB", (96, 32)))
    assert "val/2.png was labelled at 192x64, but is 96x32" in project.run(status=2).stderr


@pytest.mark.long
def test_a_detector_that_int8_blinds_fails_without_labels(project):
    runtimes = {"onnxruntime": {"precision": ["int8", "fp32"], "quantize": "minmax"}}
    detector_project(project, calibration="val", evaluation="val", runtimes=runtimes)
    answer = project.run("--set", "preprocess.std=510", status=3)
    assert "map50_vs_float 0 is below 0.85" in answer["variants"][0]["error"]
    assert [each["status"] == "gate_failed" for each in answer["variants"]] == [True, False]
    assert [each["map50_vs_float"] for each in metrics(answer)] == [0, 1]
    for number in range(4):
        project.write(f"dark/{number}.png", Image.new("RGB", (192, 64), (number * 5, 20 - number * 5, 0)))
    (variant,) = project.run(
        "--set", "evaluation=dark", "--set", "gates.outputs.found.ignore=true", "--only", "*/int8"
    )["variants"]
    assert variant["status"] == "unchecked"
    assert "finds nothing" in variant["error"]
    stated = project.run("--set", "gates.metrics.map.min=0.5", "--only", "*/fp32", status=2)
    assert "or gate map_vs_float" in stated.stderr


def test_landmarks_that_int8_shakes_fail_although_the_tensors_look_alike(project):
    weights = zoo.normal(16, 12) * np.tile([0.01, 0.01, 0], 4)
    weights[:, 2] = 0.5  # one large depth makes the steps coarse for all
    bias = np.array([0.3, 0.3, 0, 0.7, 0.3, 0, 0.3, 0.7, 0, 0.7, 0.7, 0])
    network = "g (float[1,1,4,4] x) => (float[1,12] y) { a = Flatten(x)  y = Gemm(a, w, b) }"
    project.write("net.onnx", zoo.model(network, w=weights, b=bias))
    zoo.write_tensors(project, (1, 4, 4), count=60)
    model = {"source": "net.onnx", "task": {"name": "landmarks", "order": "xyzxyz"}}
    runtimes = {"onnxruntime": {"precision": "int8"}}
    project.manifest(model=model, calibration="tensors", quantize="minmax", runtimes=runtimes)
    (variant,) = project.run(status=3)["variants"]
    assert variant["error"].startswith("nme_vs_float 0.0")
    assert variant["accuracy"]["agreement"] is None
    assert project.run("--set", "gates.metrics.nme_vs_float.max_rise=0.1").statuses == ["ok"]


def test_a_transposed_input_leaves_points_upright(project):
    """The model gives the centre of brightness, as its tensor's row and column."""
    rows, columns = np.mgrid[0.5:24, 0.5:16]
    network = """g (float[1,1,24,16] x) => (float[1,2] y) {
        a = Flatten(x)  b = MatMul(a, w)  c = ReduceSum(a)  y = Div(b, c) }"""
    project.write("net.onnx", zoo.model(network, w=np.stack([rows.ravel() / 24, columns.ravel() / 16], 1)))
    photo = Image.new("RGB", (120, 160))
    photo.paste("white", (80, 30, 100, 50))
    project.write("spot.png", photo)
    model = {"source": "net.onnx", "task": "landmarks"}
    project.manifest(model=model, preprocess={"transpose": True}, runtimes=["mnn"])
    assert np.allclose(answers(predict(project, "spot.png"), "points"), [[[90, 40]]], atol=0.2)


@pytest.mark.long
def test_your_own_metric_gets_the_labels_beside_a_tasks(project):
    detector_project(project, metrics={"boxes": "m.py:boxes"})
    project.write("m.py", "def boxes(outputs, labels, transforms):\n    return len(labels['annotations'])")
    (scores,) = metrics(project.run())
    assert (scores["boxes"], scores["map"]) == (6, 1)
    project.write("val.json", '{"annotations": [1, 2]}')
    answer = project.run()
    assert metrics(answer) == [{"boxes": 2, "map_vs_float": 1, "map50_vs_float": 1}]
    assert any("only your own metrics read the labels" in note for note in answer["notes"])


@pytest.mark.long
def test_a_ready_file_predicts_and_an_absent_optional_device_is_skipped(project):
    detector_project(project, runtimes=["mnn"])
    ready = project.build()["variants"][0]["model"]["path"]
    devices = {"board": {"url": "${NO_SUCH_BOARD}", "optional": True}, "host": "local"}
    model = {"source": ready, "task": "detection"}
    detector_project(project, model=model, devices=devices, runtimes=["mnn"])
    assert answers(predict(project, "val/0.png"), "detections")[0][0]["box"] == pytest.approx([0, 0, 32, 32], abs=0.01)
    assert predict(project, "val/0.png", "--only", "*").statuses == ["skipped", "ok"]
    assert predict(project, "val/0.png", "--only", "board", status=1).statuses == ["skipped"]


@pytest.mark.long
def test_an_arm64_board_finds_what_the_host_does(project, lab):
    board = lab.ssh("board", target=BOARD, toolchain={"sysroot": str(lab.packages / "board")})
    detector_project(project, devices={"host": "local", "board": board}, sdks={"onnxruntime": lab.sdk})
    answer = predict(project, "val", "--only", "*")
    assert [each["id"].split("/")[0] for each in answer["variants"]] == ["host", "board"]
    for variant in (0, 1):
        assert [each["box"][0] for (each,) in answers(answer, "detections", variant)] == pytest.approx(
            range(0, 192, 32), abs=0.01
        )


@pytest.mark.long
def test_a_pool_of_phones_answers_for_files_that_the_users_function_reads(project, lab):
    project.write("net.onnx", zoo.model("g (float[1,2] x) => (float[1,2] y) { y = Neg(x) }"))
    project.write("prep.py", "import numpy\ndef load(path):\n    return numpy.loadtxt(path, delimiter=',')")
    project.write("a.csv", "1,2")
    pool = lab.fast_phone(match={"soc": "sm8650"})
    del pool["url"]
    lab.attach_phone(15601, "SM8650")
    sections = {"devices": {"phones": pool}, "sdks": {"onnxruntime": lab.sdk}, "runtimes": ["onnxruntime"]}
    project.manifest(model="net.onnx", preprocess={"function": "prep.py:load"}, **sections)
    assert answers(predict(project, "a.csv"), "outputs")[0]["y"]["values"] == [-1, -2]


@pytest.mark.long
def test_the_landmarks_example(project):
    manifest = project.cli("init", "--example", "landmarks_mnn", "--json")["manifest"]
    answer = project.cli("run", manifest, "--json", *QUICK)
    assert answer.statuses == ["ok", "ok"]
    assert all(0.01 < each["nme"] < 0.04 for each in metrics(answer))
    (points,) = answers(predict(project, "step://train/unseen/0.png", "--only", "*/int8", file=manifest), "points")
    table = next((project / answer["steps_dir"]).rglob("points.csv"))
    labelled = np.loadtxt(table, delimiter=",", skiprows=1, usecols=range(1, 197))[0].reshape(98, 2)
    assert np.linalg.norm(points - labelled, axis=1).mean() < 3


@pytest.mark.long
@pytest.mark.network
def test_the_example_with_a_metric_of_its_own(project):
    manifest = project.cli("init", "--example", "wine_metrics", "--json")["manifest"]
    answer = project.cli("run", manifest, "--json", *QUICK)
    assert answer.statuses == ["ok"] * 4
    assert all(0.4 < each["mae"] < 0.55 for each in metrics(answer))


@pytest.mark.long
@pytest.mark.network
def test_the_headline_example_says_espresso(equipped):
    manifest = equipped.cli("init", "--example", "inception_v3", "--json")["manifest"]
    coffee = "pypi://scikit-image==0.26.0/skimage/data/coffee.png"
    assert "\n  0.952  espresso\n" in equipped.cli("predict", manifest, coffee).stdout


@pytest.mark.long
def test_onet_finds_the_eyes_nose_and_mouth(project, test_data):
    project.write("val/face.png", Image.open(test_data / "photos/calibration/girl.jpg").crop((160, 45, 305, 180)))
    project.write("val.csv", "face.png,42,58,84,53,63,79,48,96,90,92")  # model-labelled, from the picture
    task = {"name": "landmarks", "output": "conv6-3", "order": "xxyy"}
    project.manifest(
        model={"source": str(test_data / "models/mtcnn/det3.prototxt"), "task": task},
        preprocess={"mean": 127.5, "std": 128, "transpose": True},
        evaluation={"source": "val", "labels": "val.csv", "crops": 4},
        runtimes=["mnn"],
    )
    assert metrics(project.run())[0]["nme"] < 0.08
    assert metrics(project.run("--set", "preprocess.transpose=false", status=3))[0]["nme"] > 0.15


@pytest.mark.long
def test_ultraface_finds_the_faces_and_passes_in_int8_unless_it_is_clipped(project, test_data):
    photos, source = test_data / "photos/calibration", "models/ultraface/version-slim-320_without_postprocessing.onnx"
    faces = [str(photos / name) for name in ("girl.jpg", "baby.jpg")]
    clipped = {"runtime": "mnn", "precision": "int8", "quantize": {"method": "percentile", "percentile": 97}}
    project.manifest(
        model={"source": str(test_data / source), "task": {"name": "detection", "anchors": "ultraface"}},
        preprocess={"mean": 127, "std": 128},
        calibration=str(photos),
        evaluation={"source": faces, "crops": 8},
        runtimes={"mnn": {"precision": "int8"}, "clipped": clipped},
        gates={"outputs": {"boxes": {"ignore": True}}},  # nearly all of them are for no face
    )
    found = answers(
        predict(project, *faces, str(photos / "waves.jpg"), "--set", "model.task.min_score=0.7"), "detections"
    )
    assert list(map(len, found)) == [1, 2, 0]
    assert np.allclose(found[0][0]["box"], [184, 45, 283, 176], atol=6)  # model-labelled, from the picture
    answer = project.run(status=3)
    assert answer.statuses == ["ok", "gate_failed"]
    assert "map50_vs_float" in answer["variants"][1]["error"]
