"""The tasks that make a TFLite file. The coordinator reads this, so it imports nothing heavy."""

from edgepipe.engine.task import Json, Needs, Output, Process, Task, Value, distinct_id
from edgepipe.engine.tree import digest_of
from edgepipe.runtimes.runtime import ModelRequest
from edgepipe.steps.environments import resolution

MODEL_FILE = "model/model.tflite"
ADOPT = f"{__package__}.ready:adopt"
KEEPS_STATE, OPENS_SHAPES = {"UNIDIRECTIONAL_SEQUENCE_LSTM"}, {"SHAPE", "FILL"}
COUNT_MACS = f"{__package__}.operators:count_macs"
PYTHON = {"python": ">=3.12,<3.14", "needed_by": "onnx2tf, which makes TFLite files,"}


def editing(**copies: float) -> Needs:
    return Needs(Process.SHARED, memory_mb=200, copies=copies, tools=("ai-edge-litert", "onnx", "numpy"))


def conversion_tasks(request: ModelRequest) -> list[Task]:
    """Runtimes with the same arguments share them."""

    def named(title: str) -> str:
        return distinct_id(title, digest_of(request.convert_args))

    packages = resolution("onnx2tf", ["onnx2tf==2.6.9"], PYTHON)
    plan = Task(
        "prepare the model for onnx2tf",
        f"{__package__}.layouts:prepare",
        inputs={"model": request.canonical},
        needs=editing(model=3),
    )
    convert = Task(
        named("convert to TFLite"),
        f"{__package__}.convert:convert",
        params={"args": request.convert_args},
        inputs={"model": Output(plan.id)},
        values={"packages": Value(packages.id), "layouts": Value(plan.id)},
        needs=Needs(memory_mb=300, copies={"model": 8}),
    )
    tidy = Task(
        named("tidy the TFLite graph"),
        f"{__package__}.tidy:tidy",
        inputs={"model": Output(convert.id)},
        values={"layouts": Value(plan.id)},
        needs=editing(model=4),
    )
    return [packages, plan, convert, tidy]


def int8_task(title: str, request: ModelRequest, model: Output, **params: Json) -> Task:
    assert request.recipe
    inputs = {"model": model, "recipe": request.recipe, "fingerprints": request.fingerprints()}
    return Task(title, f"{__package__}.int8:write_int8", params=params, inputs=inputs, needs=editing(model=6))
