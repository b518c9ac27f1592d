"""Each command's time and memory on a usual job and on one ten times its size, or more. It has no peer."""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper
from PIL import Image

from benchmarks.harness import EDGEPIPE, Contender
from benchmarks.history import write_history
from benchmarks.steps import write_steps

_QUICK = {"processes": 1, "warmup": 1, "min_runs": 10, "min_seconds": 0}
_API = "import edgepipe, sys; sys.exit(edgepipe.run('net.yaml').exit_status)"
_CLASSIFIER = """<ir_version: 8, opset_import: ["" : 17]> g (float[1,3,96,96] image) => (float[1,32] logits) {
    a = Conv<strides=[4,4]>(image, w1)  b = Relu(a)  c = Conv<strides=[2,2]>(b, w2)  d = Relu(c)
    e = GlobalAveragePool(d)  logits = Flatten(e) }"""
_MINILM = "hf://Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9/onnx/model.onnx"
_VITS = ("vit_tiny_patch16_224.augreg_in21k_ft_in1k", "vit_small_patch16_224.augreg_in21k_ft_in1k")

Command = tuple[str, Sequence[str]]  # its row, and its arguments


def _manifest(folder: Path, **sections: object) -> None:
    (folder / "net.yaml").write_text(yaml.safe_dump({"benchmark": _QUICK} | sections))


def _normal(seed: int, *shape: int) -> np.typing.NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _tensors(folder: Path, width: int) -> None:
    (folder / "data").mkdir()
    for number in range(24):
        np.save(folder / "data" / f"{number}.npy", _normal(1000 + number, 1, width))


def _weights(folder: Path, is_large: bool) -> None:
    """Six dense layers in external data."""
    width, nodes, weights, name = 6600 if is_large else 2087, [], [], "x"
    for layer in range(6):
        weights.append(
            numpy_helper.from_array(_normal(layer, width, width) * np.float32((2 / width) ** 0.5), f"w{layer}")
        )
        nodes.append(helper.make_node("MatMul", [name, f"w{layer}"], [f"m{layer}"], f"dense{layer}"))
        nodes.append(helper.make_node("Relu", [f"m{layer}"], [name := f"r{layer}"]))
    ends = [[helper.make_tensor_value_info(each, onnx.TensorProto.FLOAT, (1, width))] for each in ("x", name)]
    graph = helper.make_graph(nodes, "dense", ends[0], ends[1], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="net.data")
    _tensors(folder, width)
    _manifest(folder, model="net.onnx", calibration="data", runtimes={"onnxruntime": {"precision": ["fp32", "int8"]}})


def _classifier(folder: Path, photos: int) -> None:
    model = onnx.parser.parse_model(_CLASSIFIER)
    weights = {"w1": _normal(0, 16, 3, 4, 4) / 7, "w2": _normal(1, 32, 16, 2, 2) / 8}
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, folder / "net.onnx")
    (folder / "data").mkdir()
    for number in range(photos):
        colours = np.random.default_rng(number).integers(0, 256, (3, 4, 3), np.uint8)
        Image.fromarray(colours).resize((320, 240), Image.Resampling.BILINEAR).save(folder / "data" / f"{number}.jpg")


def _photos(folder: Path, is_large: bool) -> None:
    _classifier(folder, 10_000 if is_large else 1000)
    data = {"calibration": "data", "evaluation": "data", "preprocess": {"std": 255}}
    _manifest(folder, model="net.onnx", runtimes={"onnxruntime": {"precision": ["fp32", "int8"]}}, **data)


def _variants(folder: Path, is_large: bool) -> None:
    _classifier(folder, 30)
    lists = {"precision": ["fp32", "int8"], "threads": [1, 2]}
    runtimes = {f"v{n}": {"runtime": ("mnn", "onnxruntime")[n % 2], **lists} for n in range(50 if is_large else 5)}
    _manifest(folder, model="net.onnx", calibration="data", preprocess={"std": 255}, runtimes=runtimes)


def _transformer(folder: Path, is_large: bool) -> None:
    shape = [1, 320 if is_large else 32]
    inputs: dict[str, dict[str, object]] = {
        "input_ids": {"range": [1000, 20000]},
        "attention_mask": {"value": 1},
        "token_type_ids": {"value": 0},
    }
    model = {"source": _MINILM, "inputs": {name: {"shape": shape, **rest} for name, rest in inputs.items()}}
    _manifest(folder, model=model, runtimes=["onnxruntime", "mnn"])


def _vit(folder: Path, is_large: bool) -> None:
    _manifest(folder, model=f"timm://{_VITS[is_large]}", runtimes=["onnxruntime", "mnn"])


def _on(command: str, *more: str, row: str = "") -> Command:
    return f"`{command}`{row}", (EDGEPIPE, command, "net.yaml", *more)


_COLD, _CACHED = _on("run", row=", cold"), _on("run", row=", cached")
_JOBS: dict[str, tuple[Callable[[Path, bool], None], list[Command]]] = {
    "External weights: 0.1 GB, 1 GB": (
        _weights,
        [
            ("`inspect`", (EDGEPIPE, "inspect", "net.onnx")),
            ("`init`", (EDGEPIPE, "init", "net.onnx")),
            *(_on("plan"), _on("build", row=", cold"), _on("run", row=", after that"), _CACHED),
            ("`edgepipe.run()`, cached", (sys.executable, "-c", _API)),
            *(_on("predict", "data/0.npy"), _on("profile"), _on("diagnose"), _on("tune"), _on("doctor")),
            ("`cache verify`", (EDGEPIPE, "cache", "verify")),
        ],
    ),
    "Photos: 1,000, 10,000": (_photos, [_on("plan"), _COLD, _CACHED]),
    "Variants: 20, 200": (_variants, [_on("plan"), _COLD, _on("build", row=", cached")]),
    "Steps: 1,000, 10,000": (
        lambda folder, is_large: write_steps(folder, "net.yaml", 2000 if is_large else 200),
        [_on("plan"), _on("build", row=", cold"), _on("build", row=", cached")],
    ),
    "Stored runs: 100, 1,000": (
        lambda folder, is_large: write_history(folder, 1000 if is_large else 100),
        [
            _on("history"),
            _on("report"),
            ("`compare`", (EDGEPIPE, "compare", "previous")),
            _on("baseline"),
            _on("schedule"),
        ],
    ),
    "MiniLM, integer inputs: 32, 320 tokens": (_transformer, [_COLD, _CACHED]),
    "ViT from timm: 6, 22 million weights": (_vit, [_COLD, _CACHED]),
}


def _measure(folder: Path, write: Callable[[Path, bool], None], commands: list[Command], is_large: bool) -> list[str]:
    folder.mkdir()
    write(folder, is_large)
    costs = [Contender(argv, folder, (), lambda: True).cost() for _, argv in commands]
    shutil.rmtree(folder)  # the large ones take several GB
    return [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in costs]


def run(folder: Path, rounds: int, chosen: str = "") -> None:
    print("\n| Job: usual, large | Command | Usual | Large |\n|---|---|---|---|")
    for job, (write, commands) in _JOBS.items():
        if job.lower().startswith(chosen):
            sizes = [_measure(folder / "job", write, commands, is_large) for is_large in (False, True)]
            for number, ((row, _), usual, large) in enumerate(zip(commands, *sizes, strict=True)):
                print(f"| {'' if number else job} | {row} | {usual} | {large} |", flush=True)
    for arguments in ("--help", "schema", "devices local", "cache") if not chosen else ():
        costs = [Contender((EDGEPIPE, *arguments.split()), folder, (), lambda: True).cost() for _ in range(rounds)]
        seconds, megabytes = sorted(costs)[rounds // 2]
        print(f"| | `{arguments}` | {seconds:.2f} s, {megabytes:.0f} MB | |", flush=True)
