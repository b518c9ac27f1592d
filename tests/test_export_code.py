"""The exported C++ against the host's code: pictures, preprocessing, ports, decoding, and the check."""

import io
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import zoo
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from project import Project

from edgepipe.data.geometry import View
from edgepipe.data.images import read_image
from edgepipe.data.inputs import Input
from edgepipe.data.preprocess import Preprocessor
from edgepipe.export.config import model_config
from edgepipe.manifest.preprocess import Preprocess
from edgepipe.manifest.task import ModelTask
from edgepipe.measure.translate import from_own, to_own
from edgepipe.runner.tensors import read_samples, write_samples
from edgepipe.tasks.decoder import open_decoder

pytestmark = pytest.mark.network

ONE = {"y": np.zeros(1, np.float32)}
INTERPOLATIONS = ["nearest", "bilinear", "bicubic", "area", "lanczos"]


@pytest.fixture(scope="module")
def built(tmp_path_factory, lab_packages):
    """A project for this machine. Its demo then takes any config.json, with raw files in place of the runtime."""
    project = Project(tmp_path_factory.mktemp("export"))
    host = {"url": "local", "toolchain": {"cflags": ["-O0"]}}
    sdks = {"onnxruntime": str(lab_packages / "sdk")}
    zoo.classifier_project(project, runtimes=["onnxruntime"], devices={"host": host}, sdks=sdks)
    project.cli("export", "net.yaml", "--to", "app")
    subprocess.run(["make", "-sj2", "-C", project / "app"], check=True)
    return project


def described(name, array):
    return {"name": name, "dtype": array.dtype.name, "shape": list(array.shape)}


class Demo:
    """For a model with the input x. Its file's ports are the canonical ones, unless they are given."""

    def __init__(self, project, x, preprocess=None, outputs=ONE, ports=None, task=None):
        self.project, self.preprocessor = project, None
        if preprocess is not None:
            layout = preprocess.pop("layout", "nchw")
            target = Input("x", x.shape, x.dtype, layout, None, None, None)
            self.preprocessor = Preprocessor(target, Preprocess(**preprocess).model_dump())
        inputs = [described("x", x) | {"value": None, "image": self.preprocessor and self.preprocessor.settled()}]
        tensors = [described(*each) for each in outputs.items()]
        signature = {"inputs": inputs, "outputs": tensors} | (ports or {})
        self.config = model_config({}, inputs, tensors, signature, {"name": "raw"})

    def call(self, *args, status=0):
        self.project.write("trial/config.json", json.dumps(self.config))
        command = [self.project / "app/build/demo", "--json", self.project / "trial", *args]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def fed(self, *files):
        self.call("--write-raw", self.project / "trial", *files)
        port = self.config["inputs"][0]["in_file"]
        raw = (self.project / f"trial/{number}-0.raw" for number in range(len(files)))
        return [np.fromfile(each, port["dtype"]).reshape(port["shape"]) for each in raw]

    def answer(self, file, outputs):
        for name, array in outputs.items():
            self.project.write(f"trial/out/Result_0/{name}.raw", array.tobytes())
        return json.loads(self.call("--read-raw", self.project / "trial", file))


def noise(width, height, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


@st.composite
def preprocessings(draw):
    height, width, more = draw(st.integers(4, 40)), draw(st.integers(4, 40)), draw(st.integers(0, 7))
    mode = draw(st.sampled_from(["stretch", "short_side", "letterbox"]))
    resize = {"mode": mode, "interpolation": draw(st.sampled_from(INTERPOLATIONS))}
    resize["size"] = max(height, width) + more if mode == "short_side" else [height + more, width + more // 2]
    resize |= {"pad": draw(st.integers(0, 255))} if mode == "letterbox" else {}
    color, layout = draw(st.sampled_from(["rgb", "bgr", "gray"])), draw(st.sampled_from(["nchw", "nhwc"]))
    dtype, channels = draw(st.sampled_from(["float32", "float32", "uint8", "int8"])), 1 if color == "gray" else 3
    scaling = {"mean": [123.675, 116.28, 103.53][:channels], "std": [58.4, 57.1, 57.4][:channels]}
    spec = {
        "resize": resize,
        "crop": [height, width],
        "color": color,
        "layout": layout,
        "transpose": draw(st.booleans()),
    }
    spec |= {"float32": scaling, "uint8": {}, "int8": {"mean": 128}}[dtype]
    sides = [width, height] if spec["transpose"] else [height, width]
    shape = [draw(st.integers(1, 2)), *([channels, *sides] if layout == "nchw" else [*sides, channels])]
    return np.zeros(shape, dtype), spec


@settings(max_examples=150)
@given(preprocessings(), st.lists(st.tuples(st.integers(1, 150), st.integers(1, 150)), min_size=3, max_size=3))
def test_preprocessing_is_the_hosts_to_the_bit(built, preprocessing, sizes):
    demo, pictures = Demo(built, *preprocessing), [Image.fromarray(noise(*size)) for size in sizes]
    files = [built.write(f"{number}.png", picture) for number, picture in enumerate(pictures)]
    for picture, found in zip(pictures, demo.fed(*files), strict=True):
        np.testing.assert_array_equal(found, demo.preprocessor(View(picture))[0])


@pytest.mark.parametrize("size", [(2, 3001), (3001, 2), (1601, 1203)])
def test_slivers_and_large_photos_too(built, size):
    demo = Demo(built, np.zeros((1, 3, 224, 224), np.float32), {"resize": {"mode": "short_side", "size": 256}})
    picture = Image.fromarray(noise(*size))
    np.testing.assert_array_equal(demo.fed(built.write("0.png", picture))[0], demo.preprocessor(View(picture))[0])


def saved_pictures():
    def saved(picture, kind, **options):
        picture.save(file := io.BytesIO(), kind, **options)
        return file.getvalue()

    def turned(way, endian):
        exif = Image.Exif()
        exif.endian, exif[0x10F], exif[0x112] = endian, "a camera", way
        return exif

    rgb, rgba = Image.fromarray(noise(37, 21)), Image.fromarray(noise(37, 21, 4))
    deep = noise(37, 21, 8).view(np.uint16)
    for options in ({"subsampling": each, "progressive": later} for each in (0, 1, 2) for later in (False, True)):
        for size in ((37, 21), (32, 16), (3, 2), (1, 1)):
            yield saved(rgb.crop((0, 0, *size)), "JPEG", **options)
    yield from (saved(rgb.convert(mode), "JPEG", quality=95) for mode in ("L", "CMYK"))
    yield saved(Image.frombytes("CMYK", rgba.size, rgba.tobytes()), "JPEG")
    yield saved(rgb, "JPEG", keep_rgb=True, subsampling=0)
    yield saved(rgb, "JPEG", restart_marker_blocks=2, optimize=True) + b"a video follows"
    yield saved(rgb, "JPEG", xmp=b'<x tiff:Orientation="8"/>')
    for sampling in (cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411):
        yield cv2.imencode(".jpg", noise(37, 21), [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling])[1].tobytes()
    yield from (saved(rgb, kind, exif=turned(way, "<>"[way % 2])) for kind in ("JPEG", "PNG") for way in range(10))
    yield from (saved(rgba.convert(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA"))
    yield saved(rgb, "PNG", transparency=rgb.getpixel((3, 3)))
    yield from (cv2.imencode(".png", deep[..., :channels])[1].tobytes() for channels in (1, 3, 4))


def assert_read_alike(built, file):
    wanted = np.asarray(read_image(file))[None]
    np.testing.assert_array_equal(Demo(built, wanted, {"layout": "nhwc"}).fed(file)[0], wanted, str(file))


def test_jpeg_and_png_files_are_read_as_the_host_reads_them(built):
    for number, content in enumerate(saved_pictures()):
        assert_read_alike(built, built.write(f"picture {number}", content))


def test_real_photos_are_read_as_the_host_reads_them(built, test_data):
    photos = sorted((test_data / "photos/evaluation").rglob("*.jpg"))[:5]
    assert photos
    for photo in photos:
        assert_read_alike(built, photo)


def test_a_damaged_picture_is_refused(built):
    demo, whole = Demo(built, np.zeros((1, 3, 4, 4), np.float32), {}), list(saved_pictures())
    cut = [content[: len(content) * 2 // 3] for content in (whole[0], whole[4], whole[-1])]
    for content in (*cut, whole[0][:2], b"", b"GIF89a"):
        assert "cannot read" in demo.call("--write-raw", built / "trial", built.write("bad", content), status=1)
    assert "Is a directory" in demo.call("--write-raw", built / "trial", built.folder, status=1)


@st.composite
def ports(draw):
    shape = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    rank = len(shape)
    last = [0, *range(2, rank), 1] if rank > 2 else list(range(rank))
    axes = draw(st.sampled_from([None, last, np.argsort(last).tolist(), draw(st.permutations(range(rank)))]))
    own = [shape[axis] for axis in axes or range(rank)]
    own = draw(st.sampled_from([own, [1, *own], [size for size in own if size > 1] or [1]]))
    port = {
        "name": "own",
        "stands_for": "x",
        "shape": own,
        "dtype": draw(st.sampled_from(["float32", "int8", "uint8"])),
    }
    port |= {"axes": axes} if axes not in (None, last) or (draw(st.booleans()) and axes) else {}
    return shape, port | (
        {} if port["dtype"] == "float32" else {"scale": 0.0123, "zero_point": draw(st.integers(0, 99))}
    )


@given(ports())
def test_quantized_and_rearranged_tensors_are_translated_as_on_the_host(built, drawn):
    shape, port = drawn
    x = zoo.normal(*shape) * 2
    x.flat[0] = np.float32(0.0123) * 2.5  # a tie
    demo, own = Demo(built, x, outputs={"y": x}, ports={"inputs": [port], "outputs": [port]}), to_own({"x": x}, [port])
    file = built.write("x.raw", x.tobytes())
    np.testing.assert_array_equal(demo.fed(file)[0], own["own"])
    found, wanted = demo.answer(file, own)["outputs"]["y"], from_own(own["own"], port, described("y", x))
    np.testing.assert_array_equal(np.reshape(np.float32(found["values"]), found["shape"]), wanted)


def test_a_value_that_the_file_cannot_hold_is_refused(built):
    x = np.array([1, 2**40])
    demo = Demo(built, x, ports={"inputs": [{"name": "own", "dtype": "int32", "shape": [2]}]})
    assert "own is int32, which cannot hold" in demo.call(
        "--write-raw", built / "trial", built.write("x.raw", x.tobytes()), status=1
    )


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def yolo(columns, scale=32):
    return np.hstack([uniform(60, 4) * scale, uniform(60, columns, seed=1)]).astype(np.float32)[None]


CORNERS = np.sort(uniform(1, 60, 2, 2), 2).reshape(1, 60, 4)
LOGITS = zoo.normal(1, 60, 3)
DECODED = np.dstack([CORNERS * 32, uniform(1, 60, seed=2), np.arange(60)[None] % 7]).astype(np.float32)
ANCHORS = {"strides": [8, 16], "sizes": [[6, 10, 14, 18], [20, 26, 40]]}
TASKS = {
    "logits": ({"name": "classification"}, {"y": np.float32([[3, 1, 3, -2, 0, 7, 1]])}),
    "shares": ({"name": "classification", "output": "z"}, {"y": uniform(1, 9), "z": uniform(1, 3, 1, 1)}),
    "stated": ({"name": "classification", "activation": "sigmoid"}, {"y": uniform(1, 9)}),
    "points": ({"name": "landmarks"}, {"y": uniform(1, 196)}),
    "xxyy": ({"name": "landmarks", "order": "xxyy", "units": "centered"}, {"y": uniform(1, 2, 5)}),
    "xyz": ({"name": "landmarks", "order": "xyzxyz", "units": "pixels"}, {"y": uniform(1, 7, 3) * 30}),
    "yolov8": ({"max_detections": 20}, {"y": yolo(3).transpose(0, 2, 1).copy()}),
    "yolov5": ({"style": "yolov5", "units": "fraction", "activation": "sigmoid"}, {"y": yolo(4, 1)}),
    "yolov10": ({"style": "yolov10"}, {"y": DECODED}),
    "softmax": ({"activation": "softmax", "box": "yxyx", "background": "first"}, {"s": LOGITS, "b": CORNERS}),
    "last": ({"activation": "softmax", "background": "last"}, {"s": LOGITS.transpose(0, 2, 1).copy(), "b": CORNERS}),
    "numbered": ({"class_ids": "c"}, {"b": CORNERS, "c": np.arange(60)[None] % 3, "s": uniform(1, 60, seed=4)}),
    "centres": ({"box": "cxcywh", "nms_iou": 0.2}, {"b": uniform(1, 60, 4), "s": uniform(1, 60, 2, seed=3)}),
    "anchors": ({"anchors": ANCHORS, "activation": "sigmoid"}, {"b": zoo.normal(1, 60, 4), "s": LOGITS}),
}


@pytest.mark.parametrize("name", TASKS)
def test_answers_are_decoded_as_predict_does(built, name):
    (task, outputs), x, picture = TASKS[name], np.zeros((1, 3, 24, 32), np.float32), zoo.photo(1, (91, 50))
    demo = Demo(built, x, {"resize": "letterbox"}, outputs)
    transform = {"width": 91, "height": 50, **demo.preprocessor(View(picture))[1]}
    files = {"outputs": built / "outputs.bin", "transforms": built.write("transforms.json", json.dumps([transform]))}
    write_samples(files["outputs"], [outputs])
    params = {"task": ModelTask(**{"name": "detection"} | task).model_dump(mode="json"), "label_offset": None}
    values = {"inputs": [described("x", x)], "outputs": [described(*each) for each in outputs.items()]}
    context = SimpleNamespace(params=params, values=values, inputs={}, path=files.get)
    decoder = open_decoder(context, "outputs")
    demo.config["task"] = decoder.settled()
    ((kind, wanted),) = decoder.answer(outputs, transform).items()
    found = demo.answer(built.write("0.png", picture), outputs)[kind]

    def numbers(each):
        return [each["index"], each["score"], *each.get("box", ())] if isinstance(each, dict) else each

    assert len(wanted) >= 3
    np.testing.assert_allclose(list(map(numbers, found)), list(map(numbers, wanted)), atol=1e-4)


def test_the_class_takes_each_pixel_format_and_allocates_nothing_once_it_has_run(built):
    app, source = built / "app", Path(__file__).parent / "export_app/app.cpp"
    link = [f"-L{app}/build", "-lnet_model", f"-Wl,-rpath,{app}/build"]
    subprocess.run(["g++", "-std=c++17", f"-I{app}/include", source, "-o", built / "mine", *link], check=True)
    printed = subprocess.check_output([built / "mine", app / "model"], text=True)
    assert printed == "formats agree: 1\nallocations: 0\nthe stride is shorter than a row\n"


def spoil_outputs(folder, change):
    samples = list(read_samples(folder / "golden/outputs.bin"))
    write_samples(folder / "golden/outputs.bin", [{"logits": change(each["logits"])} for each in samples])


def spoil_json(path, change):
    change(data := json.loads(path.read_text()))
    path.write_text(json.dumps(data))


def kill_model(app):
    network = zoo.cnn()
    next(each for each in network.graph.initializer if each.name == "w1").raw_data = bytes(16 * 27 * 4)
    (app / "model/model.onnx").write_bytes(network.SerializeToString())
    spoil_json(app / "golden/golden.json", lambda limits: limits["tolerances"].update(logits=100))


def rename_classes(app):
    spoil_json(app / "golden/golden.json", lambda golden: golden["answers"][0]["classes"][0].update(name="dog"))
    (app / "model/labels.txt").write_text("cat\n" * 10)


FAULTS = {
    "output logits is off by 0.0099": lambda app: spoil_outputs(app, lambda logits: logits * 1.01),
    "output logits is off by nan": lambda app: spoil_outputs(app, lambda logits: logits * np.nan),
    "output logits is the same as for sample 0": kill_model,
    "input image, in grey levels, is off by 2": lambda app: spoil_json(
        app / "model/config.json", lambda config: config["inputs"][0]["image"].update(mean=[129.5] * 3)
    ),
    "the answer is off by 0.": lambda app: spoil_json(
        app / "model/config.json", lambda config: config["task"].update(activation="sigmoid")
    ),
    "the answer names cat, not dog": rename_classes,
    "grey levels, is off by nan": lambda app: write_samples(
        app / "golden/inputs.bin",
        [{"image": each["image"] * np.nan} for each in list(read_samples(app / "golden/inputs.bin"))],
    ),
    "lacks some of its samples": lambda app: (app / "golden/outputs.bin").write_bytes(b""),
    "cannot load the model": lambda app: (app / "model/model.onnx").write_bytes(b"damaged"),
}


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_make_test_fails_for_each_fault(built, tmp_path, fault):
    subprocess.run(["cp", "-a", built / "app", tmp_path], check=True)
    FAULTS.get(fault, str)(tmp_path / "app")
    done = subprocess.run(["make", "-sC", tmp_path / "app", "test"], capture_output=True, text=True, check=False)
    assert (fault or "passed") in done.stdout + done.stderr
    assert bool(done.returncode) == bool(fault)


def test_a_pictures_name_is_no_code(built):
    picture = built.write("a$(shell touch ran).png", zoo.photo(1))
    assert "  class " in subprocess.check_output(["make", "-sC", built / "app", "run", f"IMAGE={picture}"], text=True)
    assert not (built / "app/ran").exists()


def test_transposed_points_and_ignored_outputs_are_checked(built, tmp_path):
    built.write("wide.onnx", zoo.channel_means("1,3,24,48"))
    model = "model={source: wide.onnx, task: {name: landmarks, order: xyzxyz}}"
    changes = (model, "preprocess={std: 255, transpose: true}", "gates.outputs.y.ignore=true", "calibration=null")
    built.cli("export", "net.yaml", "--to", tmp_path, *(f"--set={each}" for each in (*changes, "evaluation=null")))
    assert json.loads((tmp_path / "model/config.json").read_text())["task"]["size"] == [24, 48]
    check = [built / "app/build/check", tmp_path / "model", tmp_path / "golden"]
    assert subprocess.check_output(check, text=True).count("ok    sample") == 6
    spoil_json(tmp_path / "model/config.json", lambda config: config["task"].update(units="centered"))
    assert "FAIL  sample 0: the answer" in subprocess.run(check, capture_output=True, text=True, check=False).stdout


def test_a_variant_that_fails_a_gate_or_holds_a_secret_is_not_exported_and_an_earlier_export_stays(built):
    before = (built / "app/model/model.onnx").read_bytes()
    for settings_, message in (
        (["runtimes={onnxruntime: {precision: int8}}", "gates.min_cosine=0.9999999999"], "(min_cosine)"),
        (["gates.max_latency_ms=0.0001", "benchmark={processes: 1, min_seconds: 0}"], "(max_latency_ms)"),
    ):
        options = [part for each in settings_ for part in ("--set", each)]
        assert message in built.cli("export", "net.yaml", "--to", "app", *options, status=3).stderr
    built.env["MY_KEY"] = "abcdef123"
    secret = "runtimes={onnxruntime: {options: {session: {licence: '${MY_KEY}'}}}}"
    assert "hold MY_KEY" in built.cli("export", "net.yaml", "--to", "app", "--set", secret, status=2).stderr
    assert (built / "app/model/model.onnx").read_bytes() == before
    assert built.cli("export", "net.yaml", "--to", "app", "--json")["written"] == []
