"""A published model holds nothing of the machine that made it."""

import onnx
import pytest
import zoo
from test_qnn import emulator
from test_qnn import pytestmark as needs_qnn

from edgepipe.models.graph import all_graphs


def test_an_exporter_s_stack_traces_are_left_out(project):
    source = zoo.model(
        """g (float[1,4] x) => (float[1,4] y) {
            a = Mul(x, w)  s = ReduceSum<keepdims=0>(a)  c = Greater(s, zero)
            y = If(c) <then_branch = t () => (float[1,4] p) { p = Relu(a) },
                       else_branch = e () => (float[1,4] q) { q = Neg(a) }>
        }""",
        w=zoo.normal(4),
        zero=0.0,
    )
    source.doc_string = trace = "/somewhere/private/train.py:12"
    source.metadata_props.add(key="labels", value="for the app")
    for graph in all_graphs(source.graph):
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
            part.doc_string = trace
            part.metadata_props.add(key="stack_trace", value=trace)
    project.write("net.onnx", source)
    project.manifest(model="net.onnx", runtimes=["onnxruntime"])
    published = project / project.build()["variants"][0]["model"]["path"]
    assert trace.encode() not in published.read_bytes()
    assert [each.value for each in onnx.load(published).metadata_props] == ["for the app"]


@pytest.mark.long
@needs_qnn
def test_qnn_compiles_the_same_bytes_in_any_cache(project):
    zoo.classifier_project(project, devices={"chip": emulator("SM8650")}, runtimes=["qnn"])
    made = []
    for cache in ("one", "another"):
        project.env["EDGEPIPE_CACHE"] = str(project.root / cache)
        model = project / project.build()["variants"][0]["model"]["path"]
        made.append([each.read_bytes() for each in (model, model.with_name("model_qnn.bin"))])
    assert made[0] == made[1]
