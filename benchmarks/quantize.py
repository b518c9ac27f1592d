"""ResNet-18 to min/max int8 from 100 tensors, beside Olive. Neither side evaluates."""

import json
import shutil
from pathlib import Path

import numpy as np

from benchmarks.harness import EDGEPIPE, Contender, peer, race, report
from benchmarks.resnet import SHAPE, write_resnet18

_OLIVE = ("olive-ai==0.13.0", "torch==2.13.0", "onnxruntime==1.32.0", "requests", "opentelemetry-sdk==1.39.1")
_WORKFLOW = {
    "input_model": {"type": "ONNXModel", "model_path": "model.onnx"},
    "data_configs": [
        {
            "name": "calibration_set",
            "type": "RawDataContainer",
            "load_dataset_config": {"data_dir": "tensors", "input_names": ["input"], "input_shapes": [SHAPE]},
        }
    ],
    "passes": {"int8": {"type": "OnnxStaticQuantization", "data_config": "calibration_set"}},
    "cache_dir": "cache",
    "output_dir": "results",
}
# Naming an evaluation set keeps all 100 tensors for calibration. `build` does not run it.
_MANIFEST = """\
model: model.onnx
calibration: tensors
evaluation: tensors
quantize: minmax
runtimes: {onnxruntime: {precision: int8}}
"""


def _contender(folder: Path, *argv: str) -> Contender:
    def wrote_int8() -> bool:
        return 11e6 < sum(path.stat().st_size for path in (folder / "results").rglob("*.onnx*")) < 13e6

    return Contender(argv, folder, ("cache", "results"), wrote_int8)


def run(folder: Path, rounds: int) -> None:
    olive = peer("olive", *_OLIVE, "pydantic==2.12.*")
    ours = _contender(folder / "edgepipe", EDGEPIPE, "build", "net.yaml")
    theirs = _contender(folder / "olive", olive, "run", "--config", "workflow.json", "--disable_telemetry")
    (ours.folder / "tensors").mkdir(parents=True)
    (theirs.folder / "tensors" / "input").mkdir(parents=True)
    (ours.folder / "net.yaml").write_text(_MANIFEST)
    (theirs.folder / "workflow.json").write_text(json.dumps(_WORKFLOW))
    write_resnet18(ours.folder / "model.onnx")
    shutil.copy(ours.folder / "model.onnx", theirs.folder)
    generator = np.random.default_rng(0)
    for number in range(100):
        tensor = generator.standard_normal(SHAPE, np.float32)
        np.save(ours.folder / "tensors" / f"{number}.npy", tensor)
        tensor.tofile(theirs.folder / "tensors" / "input" / f"{number}.raw")

    our_mb, their_mb = ours.peak_mb(), theirs.peak_mb()  # first, which also warms the disk cache for both
    race("ResNet-18 to int8, cold (Olive)", ours, theirs, cold=True, rounds=rounds, target=2)
    cells = (f"{our_mb:.0f} MB", f"{their_mb:.0f} MB", f"{their_mb / our_mb:.1f}x", "1x")
    report("The same, peak memory", *cells, met=our_mb <= their_mb)
    race("The same, cached", ours, theirs, cold=False, rounds=rounds, target=10)
