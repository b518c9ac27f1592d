import json
from pathlib import Path

import pytest
from project import QUICK
from zoo import dense

import edgepipe
from edgepipe.errors import InputError
from edgepipe.manifest.pipeline import load_suite

PIPELINES = Path(__file__).parent.parent / "pipelines"


@pytest.fixture
def two(project):
    project.write("models/net.onnx", dense())
    make = {
        "inputs": {"a": "../models/net.onnx"},
        "outputs": {"b": "m.onnx"},
        "run": "cp {{ inputs.a }} {{ outputs.b }}",
    }
    for name in ("a", "b"):
        project.manifest(
            f"manifests/{name}.yaml", steps={"make": make}, model="step://make/b", runtimes=["onnxruntime"]
        )
    return project


def test_a_pipeline_is_one_graph_with_one_report(two):
    two.manifest("pipelines/all.yaml", manifests="../manifests/*.yaml", matrix={"runtimes.onnxruntime.threads": [1, 2]})
    answer = two.cli("run", "pipelines/all.yaml", "--json", *QUICK)
    assert [run["name"] for run in answer["runs"]] == ["a-1", "a-2", "b-1", "b-2"]
    assert [run["variants"][0]["threads"] for run in answer["runs"]] == [1, 2, 1, 2]
    for shared in ("step make", "import model"):
        assert sum(title.endswith(shared) for title in answer.ran) == 1
    assert sum("time host" in title for title in answer.ran) == 4
    (page,) = two.folder.glob("results/*/*/report.html")
    assert page.parent == two / answer["run_dir"]
    assert json.loads((page.parent / "pipeline.json").read_text())["experiments"] == ["a-1", "a-2", "b-1", "b-2"]
    assert len(two.cli("report", "all", "--format", "csv").stdout.splitlines()) == 5
    assert {
        task["state"] for task in two.cli("plan", "pipelines/all.yaml", "--build", "--locked", "--json")["tasks"]
    } == {"cached"}
    chosen = two.cli("build", "pipelines/all.yaml", "--json", "--only", "b-*/*/t2")
    assert [run["name"] for run in chosen["runs"]] == ["b-2"]
    assert "is a pipeline" in two.cli("tune", "pipelines/all.yaml", status=2).stderr


@pytest.mark.long
def test_one_failed_experiment_stops_no_other(two):
    matrix = {"steps.make.run": {"good": "cp {{ inputs.a }} {{ outputs.b }}", "bad": "false"}}
    two.manifest("all.yaml", manifests=["manifests/a.yaml"], matrix=matrix)
    answer = two.cli("run", "all.yaml", "--json", *QUICK, status=1)
    assert {run["name"]: run["variants"][0]["status"] for run in answer["runs"]} == {"a-good": "ok", "a-bad": "failed"}


@pytest.mark.long
def test_a_pipelines_report_has_all_of_its_own_experiments(two):
    two.manifest("all.yaml", manifests="manifests/*.yaml")
    first = two.cli("run", "all.yaml", "--json", *QUICK)
    two.cli("run", "manifests/b.yaml", *QUICK)
    rows = two.cli("report", "all.yaml", "--format", "csv").stdout.splitlines()[1:]
    assert [row.split(",")[:2] for row in rows] == [[name, first["run_id"]] for name in "ab"]
    two.write(f"{first['runs'][1]['run_dir']}/results.json", "")
    assert "is damaged" in two.cli("report", "all", status=2).stderr
    (two / "manifests/b.yaml").unlink()
    assert "the experiment b vanished" in two.cli("run", "all.yaml", *QUICK).stdout


def test_overrides_apply_in_order_and_from_their_own_folder(two):
    sections = {"set": {"benchmark": {"warmup": 7, "processes": 2}}, "regression": {"window": 5}}
    matrix = {"model.source": ["../models/net.onnx"], "benchmark.processes": [4]}
    two.manifest("deep/all.yaml", manifests=["../manifests/a.yaml"], matrix=matrix, **sections)
    (loaded,) = load_suite(two / "deep/all.yaml", ["benchmark.warmup=9"]).experiments
    manifest = loaded.manifest
    assert (loaded.name, manifest.benchmark.processes, manifest.benchmark.warmup) == ("a-net-4", 4, 9)
    assert (manifest.model.source.location, manifest.regression.window) == (str(two / "deep"), 5)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"manifests": ["c.yaml"]}, "all.yaml:2:3: manifests: no such file: c.yaml"),
        ({"manifests": ["all.yaml"]}, "is a pipeline; list its manifests"),
        ({"manifests": ["manifests/a.yaml"] * 2}, "two results would be named a"),
        ({"matrx": {}}, 'did you mean "matrix"'),
        ({"set": {"benchmark.procesess": 1}}, r'all.yaml:4:3: benchmark.procesess: .*did you mean "processes"'),
        ({"matrix": {"benchmark.warmup": 1}}, "expected a list of distinct plain values"),
        ({"matrix": {f"benchmark.{key}": list(range(40)) for key in ("warmup", "min_runs")}}, "may hold 1,000"),
        ({"schedule": "61 2 * * *"}, "bad minute"),
    ],
)
def test_mistakes_are_named(two, sections, message):
    two.manifest("all.yaml", **{"manifests": ["manifests/a.yaml"]} | sections)
    with pytest.raises(InputError, match=message):
        load_suite(two / "all.yaml")


def test_the_nightly_pipeline_measures_enough():
    for each in load_suite(PIPELINES / "nightly.yaml").experiments:
        assert (each.manifest.benchmark.processes, each.manifest.benchmark.min_runs) == (5, 64)
        assert {device.url for device in each.manifest.devices.values()} == {"local"}


@pytest.mark.long
@pytest.mark.network
def test_the_smoke_pipeline_runs(project):
    project.manifest("smoke.yaml", extends=str(PIPELINES / "smoke.yaml"))
    answer = project.cli("run", "smoke.yaml", "--json", *QUICK)
    assert [each["status"] for run in answer["runs"] for each in run["variants"]] == ["ok"] * 12


def test_the_python_api_gives_typed_results(two, monkeypatch):
    for name in ("EDGEPIPE_CACHE", "EDGEPIPE_LOCK_DIR"):
        monkeypatch.setenv(name, two.env[name])
    settings = {"benchmark": {"processes": 1, "min_seconds": 0}, "model.source": two / "models/net.onnx"}
    result = edgepipe.run(two / "manifests/a.yaml", settings=settings, only="*/fp32", out=two / "out")
    (variant,) = result.variants
    assert isinstance(result, edgepipe.Document)
    assert (variant.status, len(variant.latency_ms.samples)) == (edgepipe.Status.OK, 1)
    assert edgepipe.build(two / "manifests/b.yaml", out=two / "out").variants[0].latency_ms is None
    with pytest.raises(edgepipe.InputError, match="No such file"):
        edgepipe.run(two / "missing.yaml")
    with pytest.raises(TypeError, match='did you mean "settings"'):
        edgepipe.run(two / "manifests/a.yaml", setings={})
