import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import zoo
from onnx import numpy_helper

from edgepipe.engine.context import Context
from edgepipe.engine.tree import Blob, Tree
from edgepipe.errors import TaskError
from edgepipe.models.frameworks.proof import check_proof


@pytest.mark.network
@pytest.mark.long
def test_every_tensorflow_format(project, equipped):
    shutil.copy(Path(__file__).with_name("tensorflow_models.py"), project.folder)
    make = {
        "requires": ["tensorflow-cpu==2.22.1", "keras==3.16.0", "tf2onnx==1.17.0", "onnx==1.24.0"],
        "inputs": {"script": "tensorflow_models.py"},
        "outputs": {"all": "out/"},
        "run": "{{ python }} {{ inputs.script }}",
    }

    def run(file, status=0, **model):
        project.manifest(steps={"make": make}, model={"source": f"step://make/all/{file}", **model}, runtimes=zoo.BOTH)
        return project.run(status=status)

    def outputs(answer):
        assert answer.statuses == ["ok", "ok"]
        assert "compare with TensorFlow" in answer.ran
        return list(answer["variants"][1]["accuracy"]["outputs"])

    assert outputs(run("two.keras")) == ["output_0", "output_1", "output_2"]
    assert outputs(run("saved")) == ["output_0"]
    assert len(outputs(run("net.tflite"))) == 1
    assert "ends in prob, odd; choose from these" in run("frozen.pb", 2).stderr
    assert "uses Lgamma" in run("frozen.pb", 2, outputs="odd").stderr
    assert outputs(run("frozen.pb", outputs="prob:0", inputs={"hidden": {"shape": [1, 3]}})) == ["prob:0"]

    assert "reads from IteratorGetNext, a data pipeline" in run("training.pb", 2).stderr
    inputs = {"IteratorGetNext:0": {"shape": [1, 4]}, "on": {"value": 1}}
    assert '{"training": {value: 0}}' in run("training.pb", 2, inputs=inputs).stderr
    trained = run("training.pb", 2, inputs=inputs | {"training": {"value": 1}})
    assert "frozen in training mode, as cond/AssignMovingAvg shows" in trained.stderr
    answer = run("training.pb", inputs=inputs | {"training": {"value": 0}})
    assert outputs(answer) == ["y"]
    session, x = onnxruntime.InferenceSession(project / answer["variants"][0]["model"]["path"]), zoo.normal(1, 4)
    np.testing.assert_allclose(session.run(None, {"IteratorGetNext:0": x})[0], (x - np.arange(4)) * 2 + x, atol=1e-5)


def test_a_conversion_that_changes_the_answer_is_refused(tmp_path):
    network, x = zoo.dense(), zoo.normal(1, 16)
    onnx.save(network, tmp_path / "model.onnx")
    tree = Tree("converted", {f"converted/{name}": Blob(name, 0) for name in ("model.onnx", "proof.npz")})
    unused = dict.fromkeys(("params", "cores", "device", "children", "progress"))
    context = Context(
        **unused,
        values={"found": {"name": "net"}},
        inputs={"converted": tree},
        locate=lambda blob: tmp_path / blob.digest,
        folder=tmp_path,
    )
    right = x @ numpy_helper.to_array(network.graph.initializer[0])
    np.savez(tmp_path / "proof.npz", x, right)
    assert check_proof(context).outputs
    np.savez(tmp_path / "proof.npz", x, right * 1.01)
    with pytest.raises(TaskError, match="gives another y"):
        check_proof(context)
