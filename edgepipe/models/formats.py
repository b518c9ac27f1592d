"""Tells what kind of file a model is, before any heavy library loads."""

from pathlib import Path

from edgepipe.errors import InputError

ONNX, CAFFE, TENSORFLOW, PYTORCH, TIMM = "onnx", "caffe", "tensorflow", "pytorch", "timm"
READY_FORMATS = TFLITE, MNN, NCNN, DLC = "tflite", "mnn", "ncnn", "dlc"  # a runtime loads these as they are
SUFFIXES = {
    ONNX: (".onnx",),
    CAFFE: (".prototxt", ".caffemodel"),
    TENSORFLOW: (".pb",),
    "keras": (".keras", ".h5", ".hdf5"),
    TFLITE: (".tflite",),
    MNN: (".mnn",),
    NCNN: (".param",),
    DLC: (".dlc",),
    PYTORCH: (".pt", ".pth", ".pt2", ".torchscript"),
    TIMM: ("config.json",),
}

_OTHER_FORMATS = {
    "weights-only": (".safetensors",),
}
_EXPORT = "Export it to ONNX in a step, and name the step's output as the source"


def format_of(name: str) -> str:
    for kind, suffixes in _OTHER_FORMATS.items():
        if name.lower().endswith(suffixes):
            raise InputError(f"{name} is a {kind} file by its name. {_EXPORT}. If it is not, set `model.format`.")
    return next((kind for kind, suffixes in SUFFIXES.items() if name.lower().endswith(suffixes)), ONNX)


def obvious_fault(name: str, path: Path) -> InputError | None:
    head = _head(path)
    if not head:
        return InputError(f"{name} is empty; export or download it again")
    if head.startswith(b"version https://git-lfs"):
        return InputError(f"{name} is a Git LFS pointer, not the model; run `git lfs pull`")
    if head.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return InputError(f"{name} is a web page; download the raw file")
    return None


def why_unreadable(name: str, path: Path, kind: str = "an ONNX model") -> InputError:
    head = _head(path)
    if head[4:8] == b"TFL3" and "TFLite" not in kind:
        return InputError(f"{name} is a TFLite file; set `model.format: tflite`")
    if head.startswith(b"7767517") and "ncnn" not in kind:
        return InputError(f"{name} is an ncnn file; set `model.format: ncnn`")
    if head.startswith(b"PK"):
        return InputError(f"{name} is a zip, Keras or PyTorch file; unpack it, or set `model.format`")
    return obvious_fault(name, path) or InputError(
        f"{name} is cut short, or is not {kind}; export or download it again"
    )


def _head(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(200)
