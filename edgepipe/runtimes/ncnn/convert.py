"""Runs pnnx, and reads what it wrote. Its exit status is 0 even where half the model is left unconverted."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

from edgepipe import NO_TELEMETRY
from edgepipe.engine.context import HostContext, read_log
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import CUT, InputError, TaskError, some_of
from edgepipe.runtimes.ncnn.leftovers import unconverted
from edgepipe.runtimes.ncnn.network import BIN, PARAM, Layer, format_layers, parse_layers
from edgepipe.steps.environments import environment

GRAPH = "prepared/graph.json"

_PNNX = "pnnx==20261020"
_OURS = re.compile(r"(pnnx|ncnn)(param|bin|py|onnx)=|inputshape2?=|input2?=")
# It also doubts a broadcast between a tensor with a batch axis and one without, which ncnn mostly gets right.
_COMPLAINT = re.compile(r"^(?!binaryop broadcast).*(not supported|not possible|unsupported|malformed).*", re.MULTILINE)
_NO_BATCH = 233  # pnnx's word for a tensor that keeps all its axes
_MAX_RANK = 4


def convert(context: HostContext) -> Made:
    if taken := [arg for arg in context.params["args"] if _OURS.match(arg)]:
        raise InputError(f"convert.args: edgepipe sets pnnx's files and shapes; remove {taken[0]}")
    graph = json.loads(context.path("prepared", GRAPH).read_text())
    work = _run_pnnx(context)
    try:
        layers = parse_layers((work / "model.ncnn.param").read_text(encoding="utf-8"))
        program = (work / "model_ncnn.py").read_text(encoding="utf-8")
    except (FileNotFoundError, ValueError):
        raise context.failure("pnnx wrote no model that ncnn can read") from None
    log, pnnx_graph = read_log(context.folder), (work / "model.pnnx.param").read_text(encoding="utf-8")
    if lacking := unconverted(layers, pnnx_graph, log, graph["nodes"]):
        raise TaskError(f"ncnn lacks {some_of(lacking)}, at least in this form; {CUT}")
    if complaint := _COMPLAINT.search(log):
        raise TaskError(f'pnnx went on past what it cannot convert: "{complaint[0]}"; {CUT}')
    signature = _signature(graph, layers, program)
    (context.folder / PARAM).parent.mkdir()
    (context.folder / PARAM).write_text(format_layers(layers), encoding="utf-8")
    (work / "model.ncnn.bin").rename(context.folder / BIN)
    return Made({OUT: (context.folder / PARAM).parent}, signature)


def _run_pnnx(context: HostContext) -> Path:
    """It writes beside its input, and puts the paths that it is given into its files."""
    (program,) = environment(context, [_PNNX]).glob("lib/*/site-packages/pnnx/pnnx")
    work = context.copy("model")
    for member in context.inputs["prepared"].files:  # a restated model takes the canonical one's place
        shutil.copyfile(context.path("prepared", member), work / Path(member).name)
    args = ["model.onnx", "fp16=0", *context.params["args"]]  # by default it rounds the weights to fp16
    env = {**os.environ, **NO_TELEMETRY}  # it has ONNX Runtime inside
    context.run("pnnx", [str(program), *args], work, env, shown=shlex.join(["pnnx", *args]))
    return work


def _signature(graph: Json, layers: list[Layer], program: str) -> Json:
    """Only pnnx's sample program says which axis it took for the batch. Inputs are given their shapes on the way."""
    batch_axes = {name: int(axis) for name, axis in re.findall(r"\b((?:in|out)\d+)\.numpy\(.*?index=(\d+)", program)}
    writers = {blob: layer for layer in layers for blob in layer.outputs}

    def port(blob: str, tensor: Json) -> Json:
        if blob not in writers or blob not in batch_axes:
            raise TaskError(f"pnnx lost {tensor['name']}; {CUT}")
        shape, axis = tensor["shape"], batch_axes[blob]
        if shape is not None:
            shape = list(shape)
            batch = 1 if axis == _NO_BATCH or not shape else shape.pop(axis)
            if len(shape) > _MAX_RANK or (axis and batch != 1):
                raise TaskError(
                    f"ncnn cannot hold {tensor['name']} {tensor['shape']}: it takes {_MAX_RANK} axes, after a batch "
                    "that is 1 or comes first. Set a batch of 1 in `model.inputs`, or use another runtime."
                )
            shape = [batch, *(shape or [1])]
            if writers[blob].type == "Input":
                writers[blob].state_shape(shape[1:])
        dtype = "int32" if tensor["dtype"] == "int64" else tensor["dtype"]
        return {"name": blob, "dtype": dtype, "shape": shape, "stands_for": tensor["name"]}

    return {
        side: [port(f"{prefix}{index}", tensor) for index, tensor in enumerate(graph[side])]
        for side, prefix in (("inputs", "in"), ("outputs", "out"))
    }
