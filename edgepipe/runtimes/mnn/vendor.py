"""`method: vendor`: MNN's own quantizer, with its default KL calibration, on edgepipe's samples."""

import json

from edgepipe.engine.children import python_module
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
from edgepipe.runner.tensors import read_samples
from edgepipe.runtimes.mnn.converter import QUANTIZE


def calibrate(context: Context) -> Made:
    samples = context.folder / "samples"
    for number, sample in enumerate(read_samples(context.path("samples"))):
        for name, array in sample.items():
            file = samples / f"{number:06}" / f"{name}.txt"
            if name.startswith("/") or ".." in name:
                raise TaskError(f"MNN's quantizer takes an input's name for a file's, so it cannot take {name}")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("\n".join(map("{:.9g}".format, array.reshape(-1).tolist())))
        shapes = [{"name": name, "shape": array.shape} for name, array in sample.items()]
        (samples / f"{number:06}" / "input.json").write_text(json.dumps({"inputs": shapes}))
    (settings := context.folder / "settings.json").write_text(
        json.dumps({"path": f"{samples}/", "input_type": "sequence"})
    )
    (target := context.folder / "model" / "model.mnn").parent.mkdir()
    files = map(str, (context.copy("model") / "model.mnn", target, settings))
    context.run(
        "MNN's quantizer", [*python_module(f"{__package__}.converter"), QUANTIZE, *files], shown="quantized.out"
    )
    if not target.exists():  # its exit status is 0 all the same
        raise context.failure("MNN's quantizer wrote no model")
    return Made({OUT: target.parent})
