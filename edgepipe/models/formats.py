"""Tells what kind of file a model is, before any heavy library loads."""

from pathlib import Path

from edgepipe.errors import InputError

ONNX, CAFFE = "onnx", "caffe"
SUFFIXES = {ONNX: (".onnx",), CAFFE: (".prototxt", ".caffemodel")}

_OTHER_FORMATS = {
    "TFLite": (".tflite",),
    "TensorFlow": (".pb", ".h5", ".keras"),
    "PyTorch": (".pt", ".pth", ".pt2", ".safetensors"),
    "MNN": (".mnn",),
    "ncnn": (".param",),
    "SNPE": (".dlc",),
}
_EXPORT = "edgepipe reads ONNX and Caffe; export it in a step, and name the step's output as the source"


def format_of(name: str) -> str:
    for kind, suffixes in _OTHER_FORMATS.items():
        if name.lower().endswith(suffixes):
            raise InputError(f"{name} is a {kind} file by its name. {_EXPORT}. If it is not, set `model.format`.")
    return next((kind for kind, suffixes in SUFFIXES.items() if name.lower().endswith(suffixes)), ONNX)


def why_unreadable(
    name: str, path: Path, kind: str = "an ONNX model", otherwise: InputError | None = None
) -> InputError:
    with open(path, "rb") as file:
        head = file.read(200)
    if not head:
        return InputError(f"{name} is empty; export or download it again")
    if head.startswith(b"version https://git-lfs"):
        return InputError(f"{name} is a Git LFS pointer, not the model; run `git lfs pull`")
    if head.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return InputError(f"{name} is a web page; download the raw file")
    if head[4:8] == b"TFL3" or head.startswith(b"PK"):
        return InputError(f"{name} is {'a zip or PyTorch' if head.startswith(b'PK') else 'a TFLite'} file. {_EXPORT}.")
    return otherwise or InputError(f"{name} is cut short, or is not {kind}; export or download it again")
