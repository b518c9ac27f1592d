"""Range methods, `method: auto` and `diagnose`."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import zoo
from hypothesis import example, given, settings
from hypothesis import strategies as st
from test_int8 import tensor_project
from zoo import model, normal

from edgepipe.quantize.equalise import Equaliser
from edgepipe.quantize.methods import range_of
from edgepipe.quantize.network import Network
from edgepipe.quantize.statistics import Seen

SHAPE = (1, 8, 6, 10)
UNEVEN = np.array([300] + [1] * 7).reshape(8, 1, 1, 1)


def planted(activation="b = Relu(a)"):
    """One channel of `wide` dwarfs the others, and the layer after it needs them all."""
    return model(
        f"""g (float[1,8,6,10] x) => (float[1,32,6,10] y) {{
            [first] p = Conv(x, first)  [wide] a = Conv(p, up)  {activation}
            [narrow] c = Conv<group=8, pads=[1,1,1,1]>(b, down)  d = Relu(c)
            [big] e = Conv<pads=[1,1,1,1]>(d, big)  f = Relu(e)  [last] y = Conv<pads=[1,1,1,1]>(f, last) }}""",
        first=normal(8, 8, 1, 1, seed=3) / 3,
        up=normal(8, 8, 1, 1) * UNEVEN,
        down=normal(8, 1, 3, 3, seed=1) / UNEVEN,
        big=normal(32, 8, 3, 3, seed=2) / 8,
        last=normal(32, 32, 3, 3, seed=4) / 16,
    )


def recipe_of(project, variant):
    return json.loads((project / variant["model"]["path"]).with_name("recipe.json").read_text())


@pytest.mark.network
def test_auto_repairs_uneven_channels_for_every_runtime_and_never_sees_the_evaluation_set(project, equipped):
    runtimes = {name: {"precision": "int8"} for name in ("onnxruntime", "mnn", "litert", "ncnn")}
    runtimes["plain"] = {"runtime": "onnxruntime", "precision": "int8", "quantize": "minmax"}
    tensor_project(project, planted("b = HardSwish(a)"), SHAPE, runtimes=runtimes, evaluation="others")
    zoo.write_tensors(project, SHAPE, "others", count=8, scale=0.9)
    answer = project.run(status=3)
    assert answer.statuses == ["ok"] * 4 + ["gate_failed"]
    for variant in answer["variants"][:4]:
        assert (variant["accuracy"]["cosine"] > 0.99, variant["model"]["int8_share"]) == (True, 1)
    history = recipe_of(project, answer["variants"][0])["history"]
    assert history["cosine_with_plain_ranges"] < 0.97 < history["cosine_when_repaired"]
    assert "int8 was repaired" in answer.stderr

    rewritten = (project / answer["variants"][0]["model"]["path"]).with_name("float") / "model.onnx"
    sample = {"x": normal(*SHAPE)}
    before, after = (
        onnxruntime.InferenceSession(each).run(None, sample)[0] for each in (project / "net.onnx", rewritten)
    )
    assert np.allclose(before, after, atol=1e-4)
    project.write("others/0.npy", normal(*SHAPE))
    assert not [title for title in project.run("--only", "*/mnn").ran if "recipe" in title or "quantize" in title]


def test_auto_keeps_in_float_only_what_nothing_else_repairs(project):
    text = """g (float[1,8,6,10] x) => (float[1,32,6,10] y) {
        [offset] a = Conv(x, w, up)  [back] b = Sub(a, down)
        [big] c = Conv<pads=[1,1,1,1]>(b, big)  d = Relu(c)  [last] y = Conv<pads=[1,1,1,1]>(d, last) }"""
    weights = {"w": normal(8, 8, 1, 1) / 3, "big": normal(32, 8, 3, 3) / 8, "last": normal(32, 32, 3, 3) / 16}
    tensor_project(project, model(text, **weights, up=[500.0] * 8, down=[500.0]), SHAPE)
    for variant in project.run()["variants"]:
        assert recipe_of(project, variant)["history"]["kept_in_float"] == ["offset"]
        assert variant["model"]["int8_share"] == pytest.approx(1 - 64 / (64 + 2304 + 9216), abs=1e-3)


def test_methods_share_one_pass_and_auto_leaves_a_sound_model_alone(project):
    methods = ("auto", "minmax", "percentile", "mse", "kl", "vendor")
    runtimes = {each: {"runtime": "onnxruntime", "precision": "int8", "quantize": each} for each in methods}
    runtimes["mnn"] = {"precision": "int8", "quantize": "vendor"}
    zoo.classifier_project(project, runtimes=runtimes, quantize={"percentile": 99.9}, gates={"min_cosine": 0.9})
    answer = project.run()
    assert (answer.statuses, answer.ran.count("calibrate")) == (["ok"] * 7, 1)
    auto, plain, percentile, *_ = recipes = [recipe_of(project, each) for each in answer["variants"][:5]]
    assert (auto["ranges"], "cosine_when_repaired" in auto["history"]) == (plain["ranges"], False)
    assert percentile["ranges"]["b"][1] < plain["ranges"]["b"][1]
    assert [each["history"]["method"] for each in recipes] == list(methods[:5])
    assert "ncnn has no calibrator" in project.build("--set", "runtimes.vendor.runtime=ncnn", status=2).stderr


@pytest.mark.network
def test_literts_own_quantizer_runs_on_the_same_samples(project, equipped):
    zoo.classifier_project(project, runtimes={"litert": {"precision": "int8"}}, quantize="vendor")
    answer = project.run()
    assert (answer.statuses, answer["variants"][0]["model"]["int8_share"]) == (["ok"], 1)
    assert "calibrate" not in answer.ran


def test_each_method_cuts_a_rare_outlier_and_keeps_the_bulk():
    values = np.random.default_rng(0).laplace(size=(4, 20_000)).astype(np.float32)
    seen = Seen(np.full((4, 2), values.min()), np.full((4, 2), 100.0), values)
    assert range_of(seen, "minmax") == [values.min(), 100]
    for method in ("percentile", "mse", "kl"):
        low, high = range_of(seen, method, 99.99)
        assert low < -5 < 5 < high < 50, method


STEPS = {
    "conv": "{new} = Conv({old}, w, b)",
    "grouped": "{new} = Conv<group=2>({old}, half)",
    "depthwise": "{new} = Conv<group=4, pads=[1,1,1,1]>({old}, each)",
    "relu": "{new} = Relu({old})",
    "relu6": "{new} = Clip({old}, zero, six)",
    "swish": "s{new} = Sigmoid({old})  {new} = Mul({old}, s{new})",
    "excite": """m{new} = GlobalAveragePool({old})  c{new} = Conv(m{new}, w)  s{new} = Sigmoid(c{new})
                 {new} = Mul({old}, s{new})""",
    "residual": "c{new} = Conv({old}, w)  {new} = Add({old}, c{new})",
    "shifted": "{new} = Add({old}, six)",
    "squared": "{new} = Mul({old}, {old})",
    "tokens": """f{new} = ReduceMean<axes=[1], keepdims=0>({old})  u{new} = Unsqueeze(f{new}, last_axis)
                 {new} = Add({old}, u{new})""",
    "turned": "{new} = Transpose<perm=[0,2,1,3]>({old})",
    "pooled": "{new} = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>({old})",
}


@settings(max_examples=150)
@given(st.lists(st.sampled_from(sorted(STEPS)), min_size=1, max_size=6), st.booleans())
@example(steps=["grouped", "pooled", "grouped"], symmetric=False)  # a layer that gives only zeros
def test_equalising_never_changes_the_answers(tmp_path_factory, steps, symmetric):
    lines = [STEPS[step].format(old=f"t{number}", new=f"t{number + 1}") for number, step in enumerate(["conv", *steps])]
    last = f"t{len(lines)}"
    lines += [
        f"g = ReduceMean<axes=[2,3], keepdims=0>({last})  h = Gemm(g, dense, b)  r = Relu(h)  y = MatMul(r, dense)"
    ]
    uneven = np.array([3, 0.1, 1, 0.01])
    weights = {
        "w": normal(4, 4, 1, 1) * uneven.reshape(4, 1, 1, 1) / 4,
        "b": uneven / 4,
        "zero": 0.0,
        "six": 6.0,
        "last_axis": [3],
    }
    weights |= {"half": normal(4, 2, 1, 1), "each": normal(4, 1, 3, 3) / 3, "dense": normal(4, 4) * uneven}
    text = f"g (float[1,4,4,4] t0) => (float[1,4] y, float[1,4,4,4] {last}) {{ {' '.join(lines)} }}"
    source = onnx.shape_inference.infer_shapes(model(text, **weights))
    for node in source.graph.node:
        node.name = node.output[0]
    onnx.save(source, path := tmp_path_factory.getbasetemp() / "equalise.onnx")
    network, sample = Network(path), {"t0": normal(1, 4, 4, 4)}
    outline = network.outline()
    names = sorted(outline.floats)
    tensors = {
        name: each.reshape(4, -1) for name, each in zip(names, network.session(names).run(names, sample), strict=True)
    }
    seen = {
        name: Seen(*(np.stack([end(each, 1)] * 2, 1) for end in (np.min, np.max)), each)
        for name, each in tensors.items()
    }
    made = Equaliser(network, outline, seen, symmetric).equalised(0, with_held_out=True)
    assert made.factors
    for before, after in zip(*(each.session().run(None, sample) for each in (network, made.network)), strict=True):
        assert np.allclose(before, after, rtol=1e-3, atol=1e-4 * np.abs(before).max() + 1e-6)


def test_diagnose_names_a_planted_layer(project):
    runtimes = {"onnxruntime": {"precision": ["fp32", "int8"]}, "mnn": {"precision": "int8"}}
    tensor_project(project, planted(), SHAPE, runtimes=runtimes, quantize="minmax")
    answer = project.cli("diagnose", "net.yaml", "--json")
    sound, *ruined = answer["variants"]
    assert (sound["first_divergent"], sound["sensitive"]) == (None, {})
    assert [each["name"] for each in sound["layers"]] == ["first", "wide", "narrow", "big", "last"]
    for variant in ruined:
        assert variant["caveat"] is None
        assert variant["first_divergent"] == max(variant["layers"], key=lambda each: each["rise"])["name"] == "narrow"
        assert set(list(variant["sensitive"])[:2]) == {"wide", "narrow"}
    assert "host/mnn/cpu/int8: first diverges at narrow" in answer.stderr
    assert (
        project.cli("diagnose", "net.yaml", "--json", "--set", "quantize=auto")["variants"][2]["first_divergent"]
        is None
    )


def test_diagnose_spots_mistakes_in_preprocessing(project):
    project.write("net.onnx", zoo.channel_means())
    for number in range(12):
        colour = [40 + number] * 3
        colour[number % 3] = 200
        project.write(f"photos/{number % 3}/{number}.png", zoo.Image.new("RGB", (8, 6), tuple(colour)))
    project.manifest(
        model={"source": "net.onnx", "task": "classification"}, evaluation="photos", runtimes=["onnxruntime"]
    )

    def found(preprocess):
        return " ".join(
            project.cli("diagnose", "net.yaml", "--json", "--set", f"preprocess={preprocess}")["preprocessing"]
        )

    assert found("{std: 255}") == ""
    assert "seem swapped: with `color: rgb`, top-1 rises from 33% to 100%" in found("{color: bgr}")
    assert "a mean of 1 is on the wrong scale" in found("{mean: 1, std: 127.5}")
    assert "absurd for a photo" in found("{std: 65025}")


def test_every_row_of_a_sequence_counts_and_odd_products_do_no_harm(project):
    text = """g (float[20,8] x) => (float[20,8] y, double[20,8] z) {
        a = Mul(x, growing)  b = MatMul(a, w)  y = Gemm(b, w, row)  c = Cast<to=11>(x)  z = MatMul(c, wide) }"""
    network = model(text, growing=np.linspace(0.05, 1, 20).reshape(20, 1), w=normal(8, 8), row=normal(1, 8))
    network.graph.initializer.append(onnx.numpy_helper.from_array(normal(8, 8).astype(np.float64), "wide"))
    runtimes = {each: {"runtime": "onnxruntime", "precision": "int8", "quantize": each} for each in ("auto", "mse")}
    tensor_project(project, network, (20, 8), runtimes=runtimes)
    for variant in project.run()["variants"]:
        assert (variant["accuracy"]["cosine"] > 0.999, variant["model"]["int8_share"]) == (True, pytest.approx(2 / 3))
