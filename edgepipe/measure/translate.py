"""Samples to a file's own layout and types, and its answers back. On the host, so every device gets the same."""

import numpy as np

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import TaskError
from edgepipe.measure.ports import axes_between, is_fixed
from edgepipe.runner.tensors import Array, Sample, read_samples, write_samples


def to_own(sample: Sample, ports: list[Json]) -> Sample:
    return {port["name"]: _input(sample[port["stands_for"]], port) for port in ports}


def _input(array: Array, port: Json) -> Array:
    array = array.transpose(axes_between(list(array.shape), port["shape"], port.get("axes"))).reshape(port["shape"])
    dtype = np.dtype(port["dtype"])
    if "scale" in port and array.dtype.kind == "f":
        limits = np.iinfo(dtype)
        array = np.clip(np.rint(array / np.float32(port["scale"])) + port["zero_point"], limits.min, limits.max)
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C")
    if (dtype.kind != "f" or array.dtype.kind != "f") and not np.array_equal(converted, array):
        raise TaskError(f"the model takes {port['name']} as {dtype}, which cannot hold these {array.dtype} values")
    return converted


def from_own(array: Array, port: Json, canonical: Json) -> Array:
    if "scale" in port and canonical["dtype"].startswith("float"):
        array = (array.astype(np.float32) - port["zero_point"]) * np.float32(port["scale"])
    shape = canonical["shape"]
    # One that fits no layout is left as it is, and the comparison reports it.
    if is_fixed(shape) and (axes := axes_between(shape, list(array.shape), port.get("axes"))) is not None:
        return array.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes).astype(int))
    return array


def translate_inputs(context: Context) -> Made:
    samples = read_samples(context.path("samples"))
    write_samples(target := context.folder / "samples.bin", (to_own(each, context.params["ports"]) for each in samples))
    return Made({OUT: target})


def translate_outputs(context: Context) -> Made:
    pairs = list(zip(context.params["ports"], context.params["canonical"], strict=True))
    answers = (
        {wanted["name"]: from_own(answer[port["name"]], port, wanted) for port, wanted in pairs}
        for answer in read_samples(context.path("samples"))
    )
    write_samples(target := context.folder / "outputs.bin", answers)
    return Made({OUT: target})
