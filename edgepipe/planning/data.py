"""Samples for calibration and for evaluation."""

from edgepipe.data.listing import listing_tasks
from edgepipe.data.selection import ALL, FIRST, HELD_OUT, REST
from edgepipe.engine.keys import ALL_PACKAGES
from edgepipe.engine.task import Json, Kind, Needs, Output, Process, Task, Value
from edgepipe.manifest.preprocess import Preprocess
from edgepipe.manifest.schema import DataSet
from edgepipe.models.tasks import MODEL, ONNX_FILE
from edgepipe.planning.builder import Builder

CALIBRATION_FILES = "choose calibration files"
EVALUATION_FILES = "choose evaluation files"
RANDOM_SAMPLES = 8
_DECODING_CORES = 8


def calibration_samples(builder: Builder) -> str:
    data = builder.manifest.calibration
    assert data, "the manifest's checks refuse int8 without it"
    part = ALL if builder.manifest.evaluation.source else REST
    _choose(builder, CALIBRATION_FILES, "calibration", data, part, data.count, data.crops)
    return plan_samples(builder, "prepare calibration samples", Output(CALIBRATION_FILES), data.crops)


def one_calibration_sample(builder: Builder) -> str:
    return plan_samples(builder, "prepare a trial sample", Output(CALIBRATION_FILES, FIRST), crops=1)


def one_random_sample(builder: Builder) -> str:
    return _random_samples(builder, "make a trial sample", 1)


def has_real_data(builder: Builder) -> bool:
    return bool(builder.manifest.evaluation.source or builder.manifest.calibration)


def evaluation_crops(builder: Builder) -> int:
    """Held-out photos are cropped like the rest of their set, unless `evaluation` says otherwise."""
    data, calibration = builder.manifest.evaluation, builder.manifest.calibration
    return calibration.crops if calibration and not data.source and "crops" not in data.model_fields_set else data.crops


def evaluation_samples(builder: Builder) -> str:
    if not has_real_data(builder):
        return _random_samples(builder, "make random samples", RANDOM_SAMPLES)
    data, crops = builder.manifest.evaluation, evaluation_crops(builder)
    if data.source:
        _choose(builder, EVALUATION_FILES, "evaluation", data, ALL, data.count, crops)
    else:
        assert builder.manifest.calibration
        _choose(builder, EVALUATION_FILES, "calibration", builder.manifest.calibration, HELD_OUT, data.count, crops)
    return plan_samples(builder, "prepare evaluation samples", Output(EVALUATION_FILES), crops)


def _choose(
    builder: Builder, task_id: str, section: str, data: DataSet, part: str, count: int | None, crops: int
) -> None:
    preprocess = builder.manifest.preprocess
    params = {"section": section, "part": part, "count": count, "crops": crops}
    sections = {section, "evaluation"} if part == HELD_OUT else {section}
    task = Task(
        task_id,
        "edgepipe.data.selection:select",
        Kind.PROBE,
        params | {"own_function": bool(preprocess and preprocess.function)},
        inputs={
            str(index): builder.source((section, "source", index), source, listing_tasks)
            for index, source in enumerate(data.source)
        },
        after=builder.guard(*((each, key) for each in sections for key in ("count", "crops"))),
    )
    builder.add(task, notes=True)


def preprocess_spec(preprocess: Preprocess | None) -> Json:
    return preprocess and preprocess.model_dump(exclude={"function"})


def own_preprocess(builder: Builder) -> dict[str, Value]:
    return {} if builder.manifest.preprocess or ONNX_FILE not in builder.tasks else {"source": Value(ONNX_FILE)}


def input_settings(builder: Builder) -> Json:
    assert builder.manifest.model
    return {
        name: each.model_dump(mode="json", exclude={"shape", "preprocess"})
        | {"preprocess": preprocess_spec(each.preprocess)}
        for name, each in builder.manifest.model.inputs.items()
    }


def plan_samples(builder: Builder, task_id: str, files: Output, crops: int) -> str:
    preprocess = builder.manifest.preprocess or Preprocess()
    function, inputs = preprocess.function, {"files": files}
    # The user's function may not be safe in threads, and may leave anything behind.
    needs = Needs(Process.SHARED, _DECODING_CORES, memory_mb=300, tools=("numpy", "Pillow"))
    if function:
        inputs["function"] = builder.source(("preprocess", "function"), function.source)
        needs = Needs(Process.FRESH, memory_mb=300, tools=(ALL_PACKAGES,))
    task = Task(
        task_id,
        "edgepipe.data.samples:make_samples",
        params={
            "inputs": input_settings(builder),
            "preprocess": preprocess_spec(preprocess),
            "crops": crops,
            "function": function and function.name,
        },
        inputs=inputs,
        values={"inputs": Value(MODEL, "inputs"), "kind": Value(files.task, "kind"), **own_preprocess(builder)},
        after=builder.guard(("preprocess",)),
        needs=needs,
    )
    return builder.add(task, notes=True)


def _random_samples(builder: Builder, task_id: str, count: int) -> str:
    preprocess = builder.manifest.preprocess
    task = Task(
        task_id,
        "edgepipe.data.random_inputs:make_random",
        params={
            "count": count,
            "inputs": input_settings(builder),
            "preprocess": None if preprocess and preprocess.function else preprocess_spec(preprocess),
        },
        values={"inputs": Value(MODEL, "inputs"), **own_preprocess(builder)},
        after=builder.guard(("preprocess",), ("evaluation",), ("calibration",)),
        needs=Needs(Process.SHARED, memory_mb=100, tools=("numpy",)),
    )
    return builder.add(task, notes=True)
