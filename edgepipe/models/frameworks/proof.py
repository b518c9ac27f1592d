"""The converted model is the reference for all others, so it must first give its framework's own answer."""

import shutil

import numpy as np
import onnxruntime

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
from edgepipe.measure.recheck import same_answer

_TOLERANCE = 1e-3


def check_proof(context: Context) -> Made:
    name, model = context.values["found"]["name"], context.path("converted", "converted/model.onnx")
    if "converted/proof.npz" in context.inputs["converted"].files:
        with np.load(context.path("converted", "converted/proof.npz")) as proof:
            arrays = list(proof.values())
        try:
            session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
            inputs = {each.name: arrays.pop(0) for each in session.get_inputs()}
            answers = session.run(None, inputs)
        except Exception as error:
            raise TaskError(f"ONNX Runtime cannot run what {name} was converted to: {error}") from None
        for output, ours, theirs in zip(session.get_outputs(), answers, arrays, strict=True):
            if not same_answer(ours, theirs, _TOLERANCE):
                raise TaskError(
                    f"converted to ONNX, {name} gives another {output.name} than in its own framework; "
                    "check that it is not in training mode, or export it yourself in a step"
                )
    target = context.folder / f"{name}.onnx"
    shutil.copyfile(model, target)
    return Made({OUT: target}, context.values["found"])
