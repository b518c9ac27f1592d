"""Decoding and scoring, on outputs whose right answer is known."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import zoo
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask

from edgepipe.data.classes import output_names
from edgepipe.data.coco import boxes_from_coco, number_categories, points_from_coco
from edgepipe.data.geometry import View, fit, seeded_crop
from edgepipe.data.points import points_from_table
from edgepipe.errors import InputError, TaskError
from edgepipe.manifest.load import load_manifest
from edgepipe.manifest.task import ModelTask
from edgepipe.tasks.activations import activations_in
from edgepipe.tasks.boxes import suppress
from edgepipe.tasks.classification import Classification
from edgepipe.tasks.decoder import Frame
from edgepipe.tasks.detection import Detection
from edgepipe.tasks.landmarks import Landmarks
from edgepipe.tasks.precision import average_precision

# A photo of 200x100, letterboxed into an input of 100x80.
LETTERBOX = {"file": "a.png", "width": 200, "height": 100, "size": [100, 80], "scale": [0.5, 0.5], "offset": [0, 15]}


@pytest.fixture
def decoder(tmp_path):
    def make(kind, trusted, classes=None, batch=1, shapes=None, activations=None, **options):
        samples = trusted if isinstance(trusted, list) else [trusted]
        shapes = shapes or {name: list(array.shape) for name, array in samples[0].items()}
        (tmp_path / "transforms").write_text(json.dumps([LETTERBOX]))
        (tmp_path / "classes").write_text("\n".join(classes or ()))
        task = ModelTask(name=kind.__name__.lower(), **options).model_dump(mode="json")
        context = SimpleNamespace(
            params={"task": task, "label_offset": None},
            values={
                "inputs": [{"shape": [batch, 3, 80, 100]}],
                "outputs": [{"name": name, "shape": shape} for name, shape in shapes.items()],
                "activations": activations or {},
            },
            inputs={"classes": SimpleNamespace(root="classes")} if classes else {},
            path=tmp_path.joinpath,
        )
        return kind(context, samples)

    return make


def outputs(**arrays):
    return {name: np.array(values, np.float32)[None] for name, values in arrays.items()}


def test_logits_get_a_softmax_and_probabilities_do_not(decoder):
    for values in (np.log([1, 6, 3]), [0.1, 0.6, 0.3]):
        sample = outputs(y=values)
        found = decoder(Classification, sample, ["a", "b", "c"]).answer(sample, LETTERBOX)["classes"]
        assert [(each["name"], round(each["score"], 5)) for each in found] == [("b", 0.6), ("c", 0.3), ("a", 0.1)]


def test_the_activation_is_settled_once_for_the_model(decoder):
    low, high = outputs(y=[0.05, 0.5]), outputs(y=[0.05, 1.05])

    def best(trusted, **options):
        return decoder(Classification, trusted, **options).answer(low, LETTERBOX)["classes"][0]["score"]

    assert best([low, high]) == best(low, activations={"y": "softmax"}) == pytest.approx(0.6106, abs=1e-4)
    assert best([low, outputs(y=[0, 1.0000001])]) == best(high, activation="none") == 0.5
    assert best(low, activation="sigmoid", activations={"y": "softmax"}) == pytest.approx(0.6225, abs=1e-4)
    assert "taken as probabilities" in decoder(Classification, low).assumptions()[0]


@pytest.mark.parametrize(
    ("body", "needed"),
    [
        ("a = MatMul(x, w)  b = Add(w, a)  y = Flatten(b)", "softmax"),
        ("a = MatMul(x, w)  b = Sigmoid(a)  y = Identity(b)", "none"),
        ("a = Softmax(x)  y = MatMul(a, w)", None),
        ("y = Identity(x)", None),
    ],
)
def test_the_last_operator_tells_logits_from_probabilities(body, needed):
    network = zoo.model(f"g (float[2,2] x) => (float[2,2] y) {{ {body} }}", w=np.eye(2))
    assert activations_in(network.graph) == {"y": needed}


def test_an_extra_class_is_never_placed_in_silence(decoder):
    sample = outputs(y=[1, 2, 3])
    short, long = (decoder(Classification, sample, list(names)) for names in ("ab", "abcd"))
    assert "first output is taken for a background" in short.assumptions()[0]
    assert '"a", is dropped' in long.assumptions()[0]
    assert not decoder(Classification, sample, ["__background__", *"abc"]).assumptions()
    short.check_offset(1, ["a", "b"])
    short.check_offset(0, ["1", "2"])  # numbers may count as the model does
    for each in (short, long):
        with pytest.raises(InputError, match="label_offset: 0"):
            each.check_offset(0, ["a", "b"])
    with pytest.raises(InputError, match="a single score"):
        decoder(Classification, outputs(y=[2])).answer(outputs(y=[2]), LETTERBOX)


def test_class_names_line_up_with_a_background_class():
    assert output_names(["n01440764 tench", "n07920052\tespresso"], 3, None) == ["background", "tench", "espresso"]
    assert output_names(["a", "b"], 3, 0) == ["a", "b", "background"]
    assert output_names(["void", "a", "b"], 2, None) == ["a", "b"]
    assert output_names(["30 km/h", "50 km/h"], 2, None) == ["30 km/h", "50 km/h"]
    with pytest.raises(InputError, match="names 2 classes, but the model has 5"):
        output_names(["a", "b"], 5, None)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([0.1, 0.25, 0.5, 0.5, 0.9, 0.75], {}),
        ([[0.1, 0.25], [0.5, 0.5], [0.9, 0.75]], {}),
        ([0.1, 0.5, 0.9, 0.25, 0.5, 0.75], {"order": "xxyy"}),
        ([10, 20, 7, 50, 40, 7, 90, 60, 7], {"order": "xyzxyz", "units": "pixels"}),
        ([-0.8, -0.5, 0, 0, 0.8, 0.5], {"units": "centered"}),
    ],
)
def test_points_come_back_in_the_photos_pixels(decoder, values, options):
    for batch in (1, 2):
        sample = {"y": np.repeat(outputs(y=values)["y"], batch, 0)}
        points = decoder(Landmarks, sample, batch=batch, **options).answer(sample, LETTERBOX)["points"]
        assert np.allclose(points, [[20, 10], [100, 50], [180, 90]], atol=1e-4)


@given(
    st.integers(20, 90),
    st.integers(20, 90),
    st.sampled_from(["stretch", "letterbox", "short_side"]),
    st.integers(0, 9),
)
def test_a_spot_is_found_where_the_photo_has_it(width, height, mode, seed):
    photo, spot = Image.new("RGB", (width, height)), np.array([width // 2, height // 2])
    photo.paste("white", (*(spot - 2), *(spot + 2)))
    size = (96, 96) if mode == "short_side" else (96, 80)
    view = fit(
        seeded_crop(photo, str(seed)) if seed else View(photo),
        {"mode": mode, "interpolation": "bilinear", "pad": 0},
        size,
        (96, 80),
    )
    weights = np.asarray(view.image)[..., 0].astype(float)
    if weights.any() and not (weights[[0, -1]].any() or weights[:, [0, -1]].any() or (seed and mode == "letterbox")):
        centre = [np.average(np.arange(len(sums)) + 0.5, weights=sums) for sums in (weights.sum(0), weights.sum(1))]
        frame = Frame(np.array([96, 80]), np.array(photo.size), np.array(view.scale), np.array(view.offset))
        assert np.allclose(frame.to_photo(np.array(centre)), spot, atol=0.1)


def test_nme_is_over_the_stated_distance_and_skips_unlabelled_points(decoder):
    sample = outputs(y=[0.1, 0.25, 0.5, 0.5, 0.9, 0.75])
    label = [[23, 14], [103, 54], None]  # each is 5 away
    nme = decoder(Landmarks, sample, normalize_by=(0, 1)).score([(sample, LETTERBOX, label)])["nme"]
    assert nme == pytest.approx(5 / np.hypot(80, 40))
    spoilt = outputs(y=[np.nan] * 6)
    assert decoder(Landmarks, sample).compare([(spoilt, LETTERBOX, sample)]) == {"nme_vs_float": 1}
    with pytest.raises(TaskError, match="NaN"):
        decoder(Landmarks, sample).answer(spoilt, LETTERBOX)


def test_labels_in_fractions_are_scaled_to_the_photo(decoder):
    sample, notes = outputs(y=[0.1, 0.25, 0.5, 0.5]), []
    aligned = decoder(Landmarks, sample).align([{"points": [[0.1, 0.1], [0.5, 0.5]]}], [LETTERBOX], notes)
    assert aligned == [[[20, 10], [100, 50]]]
    assert "fractions" in notes[0]


# A dog, a weaker copy of it, a cat in the same place, a cat that reaches into the bar, and empty boxes.
CORNERS = np.array(
    [[10, 20, 30, 40], [11, 20, 31, 40], [10, 20, 30, 40], [60, 5, 90, 35]] + [[40, 40, 50, 50]] * 8, float
)
SCORES = np.array([[0.1, 0.9], [0, 0.8], [0.7, 0], [0.6, 0.3]] + [[0.01, 0]] * 8)
CENTRES = np.hstack([(CORNERS[:, :2] + CORNERS[:, 2:]) / 2, CORNERS[:, 2:] - CORNERS[:, :2]])
FRACTIONS, EMPTY = CORNERS / [100, 80, 100, 80], 1 - SCORES.sum(1, keepdims=True)
BEST = np.hstack([SCORES.max(1, keepdims=True), SCORES.argmax(1)[:, None]])
PETS = ["cat", "dog"]
STYLES = {
    "yolov8": (outputs(y=np.hstack([CENTRES, SCORES]).T), {}),
    "yolov8 by rows": (outputs(y=np.hstack([CENTRES, SCORES])), {"style": "yolov8"}),
    "yolov8 in fractions": (outputs(y=np.hstack([CENTRES / [100, 80, 100, 80], SCORES]).T), {"units": "fraction"}),
    "yolov5": (outputs(y=np.hstack([CENTRES, np.full((12, 1), 0.9), SCORES / 0.9])), {"classes": PETS}),
    "yolov10": (outputs(y=np.delete(np.hstack([CORNERS, BEST]), 1, 0)), {"style": "yolov10"}),
    "softmax": (outputs(s=np.hstack([EMPTY, SCORES]), b=FRACTIONS), {}),
    "named background": (outputs(s=np.hstack([EMPTY, SCORES]), b=FRACTIONS), {"classes": ["BACKGROUND", *PETS]}),
    "sigmoid": (outputs(b=CORNERS[:, [1, 0, 3, 2]], s=SCORES.T), {"box": "yxyx", "units": "pixels"}),
    "logits": (
        outputs(s=np.log(np.hstack([SCORES, EMPTY]) + 1e-9), b=CENTRES),
        {"activation": "softmax", "background": "last", "box": "cxcywh", "units": "pixels"},
    ),
    "class ids": (outputs(b=FRACTIONS, s=BEST[:, 0], c=BEST[:, 1]), {"class_ids": "c"}),
}


@pytest.mark.parametrize("style", STYLES)
def test_every_style_gives_the_same_objects(decoder, style):
    sample, options = STYLES[style]
    found = decoder(Detection, sample, **options).answer(sample, LETTERBOX)["detections"]
    expected = [[1, 0.9, 20, 10, 60, 50], [0, 0.7, 20, 10, 60, 50], [0, 0.6, 120, 0, 180, 40]]
    assert np.allclose([[each["index"], each["score"], *each["box"]] for each in found], expected, atol=1e-4)
    assert found[0]["name"] == ("dog" if "classes" in options else None)
    settled = json.loads(json.dumps(decoder(Detection, sample, **options).settled()))
    assert settled["style"] == (style[:7].strip() if "yolo" in style else "boxes_scores")


@pytest.mark.parametrize(
    ("kind", "sample", "options", "message"),
    [
        (Landmarks, outputs(y=[10, 20, 50, 40]), {}, "most likely as pixels"),
        (Landmarks, outputs(y=[0.1] * 4, z=[0.1] * 10), {}, "name the one with the points"),
        (Landmarks, outputs(y=np.zeros((4, 3))), {}, "no list of points in the order xyxy"),
        (Landmarks, outputs(y=np.zeros((5, 8, 8))), {}, "no list of points"),
        (Landmarks, outputs(y=[0.1] * 4), {"normalize_by": (0, 2)}, "count from 0 to 1"),
        (Detection, STYLES["yolov8 by rows"][0], {}, "set `model.task.style`"),
        (Detection, STYLES["yolov8 by rows"][0], {"style": "yolov10"}, "which is no class"),
        (Detection, STYLES["yolov8"][0], {"classes": ["a", "b", "c"]}, "the 3 names"),
        (Detection, STYLES["yolov8"][0], {"classes": ["one name short"]}, "the 1 names"),
        (Detection, STYLES["yolov8 in fractions"][0], {}, "most likely as fraction"),
        (Detection, STYLES["logits"][0], {}, "not from 0 to 1"),
        (Detection, STYLES["logits"][0], {"activation": "softmax"}, "first, last or none"),
        (Detection, STYLES["class ids"][0], {"scores": "s"}, "class_ids"),
        (Detection, STYLES["softmax"][0], {"classes": ["a"]}, "2 classes and a background"),
        (Detection, STYLES["softmax"][0], {"anchors": "ultraface"}, "but the model gives 12"),
        (Detection, outputs(s=SCORES, b=-FRACTIONS), {}, "anchors: ultraface"),
    ],
)
def test_outputs_that_do_not_fit_are_refused(decoder, kind, sample, options, message):
    with pytest.raises(InputError, match=message):
        decoder(kind, sample, **options)


@pytest.mark.parametrize("padding", [0, -1])
def test_units_are_settled_on_a_sample_with_boxes(decoder, padding):
    empty, pixels = outputs(b=CORNERS * 0 + padding, s=SCORES * 0), outputs(b=CORNERS, s=SCORES)
    with pytest.raises(InputError, match="most likely as pixels"):
        decoder(Detection, [empty, pixels])
    assert decoder(Detection, [empty, outputs(b=FRACTIONS, s=SCORES)]).settled()["units"] == "fraction"
    unsettled = decoder(Detection, empty)
    assert unsettled.answer(empty, LETTERBOX) == {"detections": []}
    for use in (unsettled.settled, lambda: unsettled.answer(pixels, LETTERBOX)):
        with pytest.raises(InputError, match=r"set `model\.task\.units`"):
            use()


@pytest.mark.parametrize("declared", [[1, "n", 6], None])
def test_five_objects_of_one_class_are_not_taken_for_a_rows_width(decoder, declared):
    sample = outputs(y=np.hstack([CORNERS, np.full((12, 1), 0.9), np.zeros((12, 1))])[:5])
    settled = decoder(Detection, sample, ["cat"], shapes={"y": declared}, style="yolov10").settled()
    assert (settled["transposed"], settled["width"]) == (False, 6)
    with pytest.raises(InputError, match=r"set `model\.task\.style`"):
        decoder(Detection, sample, ["cat"], shapes={"y": declared})


def test_offsets_move_and_scale_their_anchor(decoder):
    scores, offsets = np.zeros((8, 1)), np.zeros((8, 4))
    scores[3], offsets[3] = 1, [1, 0, np.log(2) / 0.2, 0]  # the larger anchor of the top right cell, at (75, 20)
    sample = outputs(s=scores, b=offsets)
    detection = decoder(Detection, sample, anchors={"strides": 50, "sizes": [[4, 10]]})
    (found,) = detection.answer(sample, LETTERBOX)["detections"]
    assert np.allclose(found["box"], [132, 0, 172, 20], atol=1e-4)


@given(st.integers(0, 1000))
def test_suppression_agrees_with_pycocotools_overlaps(seed):
    random = np.random.default_rng(seed)
    places, classes = random.uniform([0, 0, 5, 5], [20, 20, 20, 20], (25, 4)), random.integers(0, 2, 25)
    kept = suppress(np.hstack([places[:, :2], places[:, :2] + places[:, 2:]]), classes, 0.4, 100)
    clashes = (mask.iou(places, places, [0] * 25) > 0.4) & (classes[:, None] == classes)
    assert kept == [row for row in range(25) if not any(clashes[row, other] for other in kept if other < row)]


def test_average_precision_of_a_case_worked_by_hand():
    def thing(left, **more):
        return {"index": 0, "box": [left, 0, left + 100, 100], **more}

    # One of two is found, with an IoU of 0.82: right at 7 of 10 thresholds, up to a recall of 0.5.
    found = average_precision([[thing(0)], [thing(0)]], [[thing(10, score=0.9)], []])
    assert found == pytest.approx((0.7 * 51 / 101, 51 / 101))
    assert average_precision([[thing(0)]], [[]]) == (0, 0)
    crowded = [[thing(0), thing(500, crowd=True)]]
    assert average_precision(crowded, [[thing(500, score=0.9), thing(0, score=0.5)]]) == (1, 1)
    assert average_precision([[]], [[thing(0, score=1)]]) is None


def test_lost_faded_moved_and_invented_objects_all_count_against_a_variant(decoder):
    def against_float(boxes=FRACTIONS, scores=SCORES):
        reference = outputs(b=FRACTIONS, s=SCORES)
        return decoder(Detection, reference).compare([(outputs(b=boxes, s=scores), LETTERBOX, reference)])

    assert against_float() == against_float(scores=SCORES * 0.8) == {"map_vs_float": 1, "map50_vs_float": 1}
    for scores in (SCORES * 0, SCORES * 0.1, SCORES * np.nan):
        assert against_float(scores=scores)["map50_vs_float"] == 0
    assert against_float(scores=np.maximum(SCORES, 0.26))["map50_vs_float"] < 0.85
    assert against_float(boxes=np.add(FRACTIONS, [0.06, 0, 0.06, 0]))["map_vs_float"] < 0.6


@pytest.mark.parametrize(
    "text",
    [
        "a.png,1.5,2,3,4,,\nb.png,5,6,,\n",
        "y10,x10,y2,x2,file\n4,3,2,1.5,a.png\n,,6,5,b.png\n",
        "a.png 1.5 2 3 4\nb.png  5  6 nan nan\n",
        "Faces\n\nfile;x0;y0;x1;y1\na.png;1,5;2;3;4\nb.png;5;6;;\n;;;;\n",
        "id,image,x1,x2,y1,y2,age\n7,a.png,1.5,3,2,4,30\n8,b.png,5,,6,,40\n",
        "2\neye_x eye_y nose_x nose_y\na.png 1.5 2 3 4\nb.png 5 6 - -\n",
        "name\teyeY\teyeX\tnoseY\tnoseX\nval/a.png\t2\t1.5\t4\t3\nb\t6\t5\nother.png\t1\t1\t1\t1\n",
    ],
)
def test_tables_of_points(text):
    found = points_from_table("t.csv", text, ["val/a.png", "val/b.png"])
    assert [each["points"] for each in found] == [[[1.5, 2], [3, 4]], [[5, 6], None]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.png,1,2,3", "t.csv:1: expected x and y for each point"),
        ('a.png,"1,200",30', "thousands or decimals"),
        ("a.png,1,2,3,four", '"four" is not a coordinate'),
        ("a.png,1,2,,4\na.png,1,2,3,4", "leave both x and y empty"),
        ("a.png,1,2\na.png,1,3", "another label on line 1"),
        ("file,x,y\na.png,,", "has no label for a.png"),
    ],
)
def test_bad_tables_of_points(text, message):
    with pytest.raises(InputError, match=message):
        points_from_table("t.csv", text, ["a.png"])


def coco(**changes):
    annotation = {"image_id": "7", "category_id": 3, "bbox": [10, 20, 30, 40], "keypoints": [1, 2, 2, 0, 0, 0]}
    images = [{"id": 7, "file_name": "photos\\A.png"}, {"id": 8, "file_name": "b.png"}]
    return {"images": images, "annotations": [annotation | changes], "categories": [{"id": 3, "name": "dog"}]}


def test_coco_boxes_and_keypoints():
    first, second = boxes_from_coco("c.json", coco(), ["val/a.png", "val/b.png"])
    assert (first["objects"], second["objects"]) == ([{"category": 3, "box": [10, 20, 40, 60], "crowd": False}], [])
    assert points_from_coco("c.json", coco(), ["val/a.png"])[0]["points"] == [[1, 2], None]
    with pytest.raises(InputError, match=r"b\.png has 0 annotations with keypoints"):
        points_from_coco("c.json", coco(), ["val/b.png"])


@pytest.mark.parametrize(
    ("document", "name", "message"),
    [
        ([], "a.png", "not in COCO's format"),
        (coco(bbox=[1, 2, 3]), "a.png", r"annotations\.0\.bbox"),
        (coco(bbox=[0.1, 0.2, 0.3, 0.4]), "a.png", "seem to be fractions"),
        (coco(category_id=4), "a.png", "category_id 4"),
        (coco(image_id=9), "a.png", "image_id 9"),
        (coco(), "c.png", r"does not list c\.png"),
    ],
)
def test_bad_coco_files(document, name, message):
    with pytest.raises(InputError, match=message):
        boxes_from_coco("c.json", document, [name])


def test_categories_go_by_name_then_by_order():
    def numbers(categories, classes=(), count=2, offset=None):
        return number_categories(list(categories.items()), {1, 5}, list(classes), count, offset, [])

    pets = {1: "Dog", 5: "cat"}
    assert numbers(pets, PETS) == {1: 1, 5: 0}
    assert numbers(pets) == numbers({0: "all"} | pets) == numbers(pets, ["dog", "kitten"]) == {1: 0, 5: 1}
    assert numbers(pets, count=9, offset=-1) == {1: 0, 5: 4}
    with pytest.raises(InputError, match='unknown class "Dog"'):
        numbers(pets, ["cat", "hound"])  # their order would make the cat a hound
    with pytest.raises(InputError, match="2 categories, and the model has 9 classes"):
        numbers(pets, count=9)


@pytest.mark.parametrize(
    ("task", "rest", "message"),
    [
        ("{name: landmarks, min_score: 0.5}", "", "min_score is for detection"),
        ("{name: detection, style: yolov8, anchors: ultraface}", "", "anchors is for separate"),
        ("{name: detection, anchors: ultrafase}", "", 'did you mean "ultraface"'),
        ("classification", "gates: {metrics: {map: {min: 1}}}", "map needs `model.task: detection`"),
        ("detection", "metrics: {map50: m.py:f}", "this name is built in"),
        ("landmarks", "preprocess: {function: p.py:f}\nevaluation: {source: v, labels: v.csv}", "where the photo went"),
    ],
)
def test_mistakes_in_a_task(project, task, rest, message):
    with pytest.raises(InputError, match=message):
        load_manifest(project.write("net.yaml", f"model: {{source: net.onnx, task: {task}}}\nruntimes: [mnn]\n{rest}"))
