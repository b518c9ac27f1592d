"""A program for PyTorch's environment."""

import json
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import onnx
import torch
from torch.utils import _pytree as pytree

from edgepipe.models.frameworks.exporting import OPSET, Converted, RefusalError, ask_for_shape, serve

_TORCHVISION = ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets")


def _converted(model: onnx.ModelProto, names: list[str], call: Callable[[list[Any]], Any]) -> Converted:
    def answer(sample: dict[str, Any]) -> dict[str, Any]:
        results = pytree.tree_leaves(call([torch.from_numpy(sample[name]) for name in names]))
        return {output.name: result.detach() for output, result in zip(model.graph.output, results, strict=True)}

    return Converted(model, answer)


def _trace(module: Any, shapes: dict[str, list[int]], only_output: str) -> Converted:
    examples = tuple(map(torch.zeros, shapes.values()))
    count = len(pytree.tree_leaves(module.eval()(*examples)))
    outputs = [only_output] if count == 1 else [f"output_{number}" for number in range(count)]
    names = {"input_names": list(shapes), "output_names": outputs}
    torch.onnx.export(module, examples, "model.onnx", dynamo=False, opset_version=OPSET, **names)
    return _converted(onnx.load("model.onnx"), list(shapes), lambda values: module(*values))


def _torchscript(job: dict[str, Any]) -> Converted:
    module = torch.jit.load(job["path"], map_location="cpu")
    names = [each.name for each in module.forward.schema.arguments[1:] if not each.has_default_value()]
    for name in names:
        if not job["shapes"].get(name):
            raise ask_for_shape(name)
    return _trace(module, {name: job["shapes"][name] for name in names}, "output")


def _exported_program(job: dict[str, Any]) -> Converted:
    program = torch.export.load(job["path"])
    keys = program.call_spec.out_spec.context if program.call_spec.out_spec.type is dict else None
    names = keys if keys and len(keys) == program.call_spec.out_spec.num_leaves else None
    model = torch.onnx.export(program, dynamo=True, output_names=names).model_proto
    leaves = [spec.arg for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]

    def call(values: list[Any]) -> Any:
        given = [leaf.value if hasattr(leaf, "value") else values.pop(0) for leaf in leaves]  # exporting fixed the rest
        arguments, keywords = pytree.tree_unflatten(given, program.call_spec.in_spec)
        return program.module()(*arguments, **keywords)

    return _converted(model, [value.name for value in model.graph.input], call)


def _timm(job: dict[str, Any]) -> Converted:
    # timm wants torchvision only for its data pipeline, and that fails to load beside another build of torch.
    sys.modules.update({f"torchvision{name}": MagicMock() for name in _TORCHVISION})
    vars(sys.modules["torchvision.ops.misc"])["FrozenBatchNorm2d"] = type("FrozenBatchNorm2d", (torch.nn.Module,), {})
    import timm

    config = json.loads(Path(job["path"]).read_bytes())
    if not timm.is_model(config["architecture"]):
        raise RefusalError(f"is not known to timm {timm.__version__}; export it in a step")
    settings = {"num_classes": config["num_classes"], **config.get("model_args", {})}
    trained = {
        key: value for key, value in config["pretrained_cfg"].items() if key in ("input_size", "fixed_input_size")
    }
    module = timm.create_model(
        config["architecture"], pretrained_cfg_overlay=trained, checkpoint_path=job["weights"], **settings
    )
    return _trace(module, {"input": job["shapes"].get("input") or [1, *trained["input_size"]]}, "logits")


def _convert(job: dict[str, Any]) -> Converted:
    if job["format"] == "timm":
        return _timm(job)
    members = zipfile.ZipFile(job["path"]).namelist() if zipfile.is_zipfile(job["path"]) else []
    if any(name.endswith("/constants.pkl") for name in members):
        return _torchscript(job)
    if any(name.endswith(("/archive_format", "serialized_exported_program.json")) for name in members):
        return _exported_program(job)
    raise RefusalError("is cut short, or is a checkpoint with no graph; save the model with torch.export.save")


if __name__ == "__main__":
    serve(_convert)
