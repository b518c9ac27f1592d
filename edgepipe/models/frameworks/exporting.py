"""What the programs for the frameworks' environments share. Nothing else of edgepipe is there.

Each is given JOB.json. It writes model.onnx, and the framework's own answer for one seeded input in proof.npz; or else
refusal.txt.
"""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

OPSET = 17


class RefusalError(Exception):
    """For the user. It follows the model's name."""


class Converted(NamedTuple):
    model: onnx.ModelProto
    answer: Callable[[dict[str, Any]], Mapping[str, Any]]  # the framework's own, by the ONNX model's names


def how_to_state_shape(name: str) -> str:
    return f'add `model: {{inputs: {{"{name}": {{shape: […]}}}}}}` or, for init and inspect, --shape {name}=1,…'


def ask_for_shape(name: str) -> RefusalError:
    return RefusalError(f"does not say the shape of {name}; {how_to_state_shape(name)}")


def ask_for_flag(name: str, node: str) -> str:
    return (
        f"chooses at {node} by {name}, as a model does between training and inference; add "
        f'`model: {{inputs: {{"{name}": {{value: 0}}}}}}`, or 1, and only that branch is kept'
    )


@contextlib.contextmanager
def reading(kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise RefusalError(f"is cut short, or is not {kind}: {str(error).strip():.300}") from None


def serve(convert: Callable[[dict[str, Any]], Converted]) -> None:
    job = json.loads(Path(sys.argv[1]).read_bytes())
    try:
        model, answer = convert(job)
        if unknown := [node for node in model.graph.node if not node.domain and not onnx.defs.has(node.op_type)]:
            raise RefusalError(
                f"uses {unknown[0].op_type} in {unknown[0].name}, which has no ONNX form; end it earlier"
            )
    except RefusalError as refusal:
        Path("refusal.txt").write_text(str(refusal), encoding="utf-8")
        return
    model.producer_name, model.producer_version = job["framework"], ""
    Path("model.onnx").write_bytes(model.SerializeToString())
    if sample := _sample(job, model.graph):
        expected = answer(sample)
        np.savez("proof.npz", *sample.values(), *(np.asarray(expected[value.name]) for value in model.graph.output))


def _sample(job: dict[str, Any], graph: onnx.GraphProto) -> dict[str, Any] | None:
    """None while a shape is open. Such a model cannot be measured either."""
    sample, generator = {}, np.random.default_rng(0)
    for value in graph.input:
        sizes = [dim.dim_value or int(axis == 0) for axis, dim in enumerate(value.type.tensor_type.shape.dim)]
        shape = job["shapes"].get(value.name) or sizes
        if 0 in shape:
            return None
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        values = generator.uniform(-1, 1, shape) if dtype.kind == "f" else generator.integers(0, 2, shape)
        if dtype.kind == "b" and value.name in job["flags"]:
            values = np.full(shape, job["flags"][value.name])
        sample[value.name] = np.asarray(values, dtype)
    return sample
