"""Inception v3 to fp32 and int8 for four runtimes from 100 photos, beside the vendors' own tools in turn."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import EDGEPIPE, Contender, peer, race, report
from edgepipe.steps.environments import find_interpreter
from edgepipe.tflite.tasks import PYTHON

_RUNTIMES = ("onnxruntime", "mnn", "litert", "ncnn")
_PHOTOS = ("astronaut.png", "hubble_deep_field.jpg", "retina.jpg", "camera.png", "brick.png", "ihc.png", "grass.png")
_HELD_OUT = ("chelsea.png", "coffee.png", "rocket.jpg", "coins.png")
_MANIFEST = f"""\
model: {{source: model.onnx, task: classification}}
preprocess: {{mean: 127.5, std: 127.5}}
calibration: photos
evaluation: held-out
quantize: minmax
runtimes: {json.dumps({name: {"precision": ["fp32", "int8"]} for name in _RUNTIMES})}
"""
_THEIR_FILES = ("int8.onnx", "float.mnn", "int8.mnn", "model.ncnn.bin", "padded_float32.tflite", "int8.tflite")


def _write_crops(folder: Path, sources: list[Path], count: int) -> None:
    folder.mkdir()
    generator = np.random.default_rng(0)
    for number in range(count):
        photo = Image.open(sources[number % len(sources)]).convert("RGB")
        side = int(min(photo.size) * generator.uniform(0.5, 1))
        left, top = (int(generator.integers(size - side + 1)) for size in photo.size)
        photo.resize((500, 375), box=(left, top, left + side, top + side)).save(folder / f"{number}.jpg", quality=90)


def _their_script() -> str:
    def packages(command: str) -> Path:
        return next(Path(command).parents[1].glob("lib/*/site-packages"))

    tools = [str(Path(__file__).with_name("vendor_tools.py"))]
    litert = peer("litert-quantizer", "litert-quantizer==0.11.0", "Pillow", program="python")
    pnnx = packages(peer("pnnx", "--no-deps", "pnnx==20261020")) / "pnnx" / "pnnx"
    onnx2tf = peer("onnx2tf", "onnx2tf==2.6.9", python=find_interpreter(PYTHON))
    commands = [
        *([sys.executable, *tools, stage] for stage in ("onnxruntime", "mnn-convert", "mnn-quantize", "pad")),
        [str(pnnx), "model.onnx", "inputshape=[1,3,299,299]", "fp16=0"],
        [onnx2tf, "-i", "padded.onnx", "-o", ".", "-n"],
        [litert, *tools, "litert"],
    ]
    return "\n".join(["mkdir out; cd out; cp ../model.onnx .", *map(shlex.join, commands)])


def run(folder: Path, rounds: int) -> None:
    def edgepipe(*args: str) -> bytes:
        command = ["env", f"EDGEPIPE_CACHE={folder / 'cache'}", EDGEPIPE, *args]
        return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout

    edgepipe("init", "--example", "inception_v3")
    edgepipe("build", "manifests/inception_v3.yaml", "--only", "*/onnxruntime/cpu/fp32", "--out", "example")
    shutil.copy(folder / "example/inception_v3/steps/export/model.onnx", folder)
    photos = Path(peer("scikit-image", "--no-deps", "scikit-image==0.26.0")).parents[1]
    for name, files, count in (("photos", _PHOTOS, 100), ("held-out", _HELD_OUT, 32)):
        _write_crops(folder / name, [next(photos.rglob(file)) for file in files], count)
    (folder / "net.yaml").write_text(_MANIFEST)
    edgepipe("build", "net.yaml")  # installs its converters, as the peer's are

    stored = [f"cache/edgepipe-store/{part}" for part in ("actions", "blobs", "memos")]
    ours = Contender(
        (EDGEPIPE, "build", "net.yaml"),
        folder,
        (*stored, "results"),
        lambda: len(list(folder.glob("results/net/models/*/*/*"))) == 2 * len(_RUNTIMES),
    )
    theirs = Contender(
        ("sh", "-ec", _their_script()),
        folder,
        ("out",),
        lambda: all((folder / "out" / name).stat().st_size > 2e7 for name in _THEIR_FILES),
    )
    race("Inception v3 to fp32 and int8 for four runtimes (the vendors' tools)", ours, theirs, True, rounds, target=3)
    variants = json.loads(edgepipe("run", "net.yaml", "--json", "--only", "*/int8"))["variants"]
    cosines = [each["accuracy"]["cosine"] for each in variants]
    shown = ", ".join(f"{each:.3f}" for each in cosines)
    report(f"Its int8 cosine on {', '.join(_RUNTIMES)}", shown, "", "", "0.98", met=min(cosines) >= 0.98)
