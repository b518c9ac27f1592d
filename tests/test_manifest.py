import json
import shlex
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from edgepipe.errors import InputError
from edgepipe.manifest.load import load_manifest
from edgepipe.manifest.nodes import Origin
from edgepipe.manifest.parser import parse
from edgepipe.manifest.reference import editor_schema
from edgepipe.manifest.schema import Manifest
from edgepipe.manifest.variants import select_variants
from edgepipe.steps.command import render_command

BASE = "model: net.onnx\nruntimes: [mnn]\n"


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return lambda text, *settings: load_manifest(project.write("net.yaml", text).relative_to(project.folder), settings)


@pytest.fixture
def problems(load):
    def find(text, *settings):
        with pytest.raises(InputError) as caught:
            load(text, *settings)
        return str(caught.value).splitlines()

    return find


def test_scalars_mean_what_was_typed(load):
    manifest = load(
        BASE + "name: 21.10\ngates: {max_error: 1e-3}\nbenchmark: {warmup: 010}\n"
        "steps: {on: {run: true, env: {SERIAL: 0123456, COUNTRY: NO, TIME: 12:30}}}"
    ).manifest
    assert (manifest.name, manifest.gates.max_error, manifest.benchmark.warmup) == ("21.10", 0.001, 10)
    assert manifest.steps["on"].env == {"SERIAL": "0123456", "COUNTRY": "NO", "TIME": "12:30"}


def test_all_problems_come_at_once_with_their_places(problems):
    assert problems("""\
        model:
          source: net.onnx
          tsk: classification
        runtimes:
          mnn: {precision: in8}
          onxruntime: {}
        benchmark: {warmup: lots}
        benchmark: {}
        steps:
          a: {run: "cat {{ inputs.y }}", inputs: {x: step://b/out}, outputs: {out: o}}
          b: {run: "true", inputs: {x: step://a/ot}, outputs: {out: o}}
        """)[:6] == [
        'net.yaml:3:3: model.tsk: unknown key "tsk"; did you mean "task"?',
        'net.yaml:5:20: runtimes.mnn.precision: unknown value "in8"; did you mean "int8"?',
        'net.yaml:6:3: runtimes.onxruntime: unknown runtime "onxruntime"; did you mean "onnxruntime"?',
        'net.yaml:7:21: benchmark.warmup: expected a whole number, not "lots"',
        'net.yaml:8:1: duplicate key "benchmark", first on line 7; keep one',
        'net.yaml:10:12: steps.a.run: unknown input "y"; choose from x',
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a model or steps"),
        ("- a", "expected `key: value` lines"),
        ("model: net.onnx", 'missing key "runtimes"'),
        ("model:\n\tsource: a", "indent with spaces"),
        ("steps:\n  a:\n    run: {{ python }} x", "single quotes"),
        ("model: !!python/object/apply:os.system [ls]", "YAML tags"),
        (BASE + "---\nname: b", "one YAML document"),
        (BASE + "extends: net.yaml", "extend each other"),
        (BASE + "extends: gone.yaml", "no such file"),
        (BASE + "name: ../up", "is not a name"),
        (BASE + "preprocess: {mean: 0.485, std: 0.229}", "pixels of 0 to 255"),
        (BASE + "gates: {min_cosine: .nan}", "expected a number"),
        (BASE + "gates: {metrics: {top1: {min: 1}}}", "model.task: classification"),
        (BASE + "devices: {pi: pi5.local}", "ssh://HOST"),
        ("model: http://example.com/a.onnx\nruntimes: [mnn]", "use https"),
        ("model: hf://only\nruntimes: [mnn]", "hf://OWNER/REPO"),
        ("model: a.onnx\nruntimes: {mnn: {precision: int8}}", "int8 needs real inputs"),
        ("model: a.onnx\nruntimes: {mnn: {threads: [1, 1]}}", "comes up twice"),
        ("model: a.onnx\nruntimes: {mnn: {devices: [hots]}}", 'did you mean "host"'),
        ("model: a.onnx\nruntimes: {mnn: {options: {powr: low}}}", 'did you mean "power"'),
        ("model: a.onnx\nruntimes: {onnxruntime: {precision: fp16}}", "not fp16"),
        ("steps: {a: {run: x, outputs: {o: ../o}}}", "inside the step's own folder"),
        ("steps: {a: {run: x, requires: [torch]}}", "NAME==VERSION"),
        ("steps: {a: {run: x, inputs: {i: step://a/o}, outputs: {o: o}}}", "need each other: a -> a"),
        ("model\N{FULLWIDTH COLON}net.onnx\nruntimes: [mnn]", "line 1 has a full-width colon"),
        ("name:\N{NO-BREAK SPACE}net\n" + BASE, "line 1 has a no-break space"),
        ("# 模型\n".encode("gbk") + BASE.encode(), "save the manifest as UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_place(problems, text, message):
    assert any(line.startswith("net.yaml:") and message in line for line in problems(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_saved_on_windows_reads_like_a_clean_one(load, encoding):
    text = "model: 模型.onnx\nruntimes: [mnn]\n".replace("\n", "\r\n")
    assert load(text.encode(encoding)).manifest.model.source.shown == "模型.onnx"


def test_layers_merge_in_order_and_paths_start_from_their_own_file(project, load):
    project.write("lab/base.yaml", BASE + "benchmark: {warmup: 7, processes: 2}\ndevices: {pi: ssh://theirs}")
    project.write("edgepipe.local.yaml", "devices: {pi: {url: ssh://mine}}")
    text = "extends: lab/base.yaml\nbenchmark: {processes: 4, min_runs: 5}"
    manifest = load(text, "benchmark.min_runs=6", "runtimes.mnn.threads=[1, 2]").manifest
    assert (manifest.benchmark.warmup, manifest.benchmark.processes, manifest.benchmark.min_runs) == (7, 4, 6)
    assert manifest.model.source.location == str(project / "lab")
    assert (manifest.devices["pi"].url, manifest.runtimes["mnn"].threads) == ("ssh://mine", [1, 2])


def test_the_local_file_cannot_change_what_is_measured(project, problems):
    project.write("edgepipe.local.yaml", "gates: {min_cosine: 0}")
    assert problems(BASE)[0].startswith("edgepipe.local.yaml:1:1: gates: this file may set only devices and sdks")


def test_a_bad_setting_is_blamed_on_the_command_line(problems):
    assert problems(BASE, "benchmark.warmpu=1")[0].startswith("--set benchmark.warmpu")
    assert "expected KEY=VALUE" in problems(BASE, "benchmark")[0]


def test_merge_keys_may_be_overridden(load):
    runtimes = load("model: a\nruntimes:\n  mnn: &m {runtime: mnn, threads: 1}\n  b: {<<: *m, threads: 2}").variants
    assert [each.id for each in runtimes] == ["host/mnn/cpu/fp32/t1", "host/b/cpu/fp32/t2"]


def test_the_matrix_multiplies_out_and_only_selects(load):
    variants = load("""\
        model: a.onnx
        calibration: photos
        gates: {min_cosine: 0.5, min_agreement: 0.6}
        runtimes:
          mnn: {backend: [cpu, gpu], precision: [fp32, int8], threads: [1, 4], gates: {min_cosine: 0.7}}
        """).variants
    assert [each.id.removeprefix("host/mnn/") for each in variants] == [
        *("cpu/fp32/t1", "cpu/fp32/t4", "cpu/int8/t1", "cpu/int8/t4", "gpu/fp32", "gpu/int8")
    ]
    assert [bool(each.impossible) for each in variants] == [False] * 5 + [True]
    assert (variants[0].gates.min_cosine, variants[0].gates.min_agreement) == (0.7, 0.6)
    assert select_variants(variants, ["*/cpu/int8"]) == variants[2:4]
    with pytest.raises(InputError, match="matches no variant"):
        select_variants(variants, ["*/MNN/*"])


def test_the_schema_takes_the_examples_and_refuses_a_typo(request):
    validator = jsonschema.Draft202012Validator(editor_schema())
    for folder in ("manifests", "pipelines"):
        for path in (request.config.rootpath / folder).glob("*.yaml"):
            validator.validate(yaml.safe_load(path.read_text()))
    validator.validate({"extends": "nightly.yaml", "set": {"benchmark.warmup": 1}})
    assert not validator.is_valid({"manifests": ["a.yaml"], "matirx": {}})
    validator.validate(yaml.safe_load(BASE + "calibration: photos\ndevices: {host: local}"))
    assert not validator.is_valid(yaml.safe_load(BASE + "benchmark: {warmpu: 1}"))


def words(schema):
    return sorted({key for section in [schema, *schema["$defs"].values()] for key in section["properties"]})


word = st.sampled_from([*words(Manifest.model_json_schema()), "mnn", "int8", "1", "-1", "", "step://a/b", "${UNSET}"])
trees = st.recursive(
    word | st.none(), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(word, inner, max_size=4)
)


@given(st.dictionaries(st.sampled_from(sorted(Manifest.model_fields)), trees, max_size=3))
def test_any_document_loads_or_gets_a_placed_error(tmp_path_factory, sections):
    path = tmp_path_factory.getbasetemp() / "random.yaml"
    path.write_text(json.dumps(yaml.safe_load(BASE) | sections))
    try:
        outcome = load_manifest(path).path
    except InputError as error:
        outcome = str(error).split(":")[0]
    assert str(outcome) == str(path)


texts = st.text("a1 :#-*&!|>[]{},'\"\n\té猫", min_size=1)
documents = st.recursive(texts | st.none(), lambda inner: st.lists(inner) | st.dictionaries(texts, inner))


@given(documents, st.booleans(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
def test_what_a_yaml_writer_wrote_is_read_back(part, flow, encoding, line_break):
    document, problems = {"a": part, "aliased": part}, []
    text = yaml.safe_dump(document, default_flow_style=flow, allow_unicode=True, line_break=line_break)
    assert (parse(text.encode(encoding), Origin("f", Path()), problems), problems) == (document, [])


@given(st.lists(st.sampled_from([*"a:-[]{},'\"?|#\n\t", ": ", "- ", "&x ", "*x", "<<: ", "!", "---\n"])).map("".join))
def test_any_text_is_parsed_or_gets_a_placed_error(text):
    try:
        assert isinstance(parse(text.encode(), Origin("f", Path()), []), str | list | dict | None)
    except InputError as error:
        assert str(error).startswith("f:")  # noqa: PT017


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_any_path_is_one_word_of_a_command(path):
    assert shlex.split(render_command("cat {{ inputs.a }}", {"a": path}, {}, "python")) == ["cat", path]
