import os

import pytest
import zoo
from project import QUICK

pytestmark = [
    pytest.mark.network,
    pytest.mark.skipif(
        os.environ.keys().isdisjoint(("UV_TORCH_BACKEND", "UV_FIND_LINKS")),
        reason="PyPI's PyTorch is several GB; set UV_TORCH_BACKEND=cpu, or UV_FIND_LINKS",
    ),
]

SAVE = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.Dropout())
        self.words = torch.nn.Linear(5, 2)

    def forward(self, image, extra):
        return self.body(image).relu(), self.words(extra)

torch.manual_seed(0)
torch.jit.script(Net()).save("out/script.pt")  # still in training mode
examples = torch.zeros(1, 3, 6, 8), torch.zeros(1, 5)
torch.export.save(torch.export.export(Net().eval(), examples[:1], {"extra": examples[1]}), "out/program.pt2")
torch.save(Net().state_dict(), "out/weights.pth")
"""


@pytest.mark.long
def test_every_pytorch_format_and_the_timm_example(project):
    """One test, since each would make its own large environment."""
    project.write("save.py", SAVE)
    make = {
        "requires": ["torch==2.13.0", "timm==1.0.32", "onnxscript==0.7.2", "onnx==1.24.0"],
        "inputs": {"script": "save.py"},
        "outputs": {"all": "out/"},
        "run": "{{ python }} {{ inputs.script }}",
    }

    def run(file, status=0, **model):
        project.manifest(steps={"make": make}, model={"source": f"step://make/all/{file}", **model}, runtimes=zoo.BOTH)
        return project.run(status=status)

    assert run("program.pt2").statuses == ["ok", "ok"]
    assert (
        run("script.pt", inputs={"extra": {"shape": [1, 5]}, "image": {"shape": [1, 3, 6, 8]}}).statuses == ["ok"] * 2
    )
    assert "a checkpoint with no graph" in run("weights.pth", 2).stderr

    manifest = project.cli("init", "--example", "resnet18_timm", "--json")["manifest"]
    project.write("labels.csv", "coffee.png,967")
    answer = project.cli("run", manifest, "--json", *QUICK, "--set", "evaluation.labels=labels.csv")
    assert answer.statuses == ["ok"] * 4
    assert "224x224 rgb, values from -2.118 to 2.64" in answer.stderr
    assert answer["variants"][0]["accuracy"]["metrics"]["top1"] > 0.8
