"""What `method: auto` keeps and what it costs, beside ONNX Runtime's stock quantizer. It needs EDGEPIPE_TEST_DATA.

`python -m benchmarks.accuracy` measures Arm NN alone, which is emulated and takes far longer than all the rest.
"""

import importlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import EDGEPIPE, Contender, report

_FRAGILE = "timm://mobilenetv3_small_100.lamb_in1k"
_MODELS = {
    "ResNet-18": "timm://resnet18.a1_in1k",
    "ResNet-50": "timm://resnet50.a1_in1k",
    "Inception v3": "timm://inception_v3.tv_in1k",
}
_FACES = "models/ultraface/version-slim-320_without_postprocessing.onnx"
_STOCK = {"stock": {"runtime": "onnxruntime", "precision": "int8", "quantize": "vendor"}}
_INT8 = {"precision": "int8"}
_UNTIMED = {"processes": 1, "warmup": 0, "min_runs": 1, "min_seconds": 0}
_HELD_OUT = 32


class _Bench:
    def __init__(self, folder: Path) -> None:
        self._folder, self._data = folder, Path(os.environ["EDGEPIPE_TEST_DATA"]).resolve()

    def edgepipe(self, *args: str, prefix: Sequence[str] = (), **manifest: Any) -> Any:
        (self._folder / "net.yaml").write_text(json.dumps(manifest))
        env = os.environ | {"EDGEPIPE_CACHE": str(self._folder / "cache")}
        argv = [*prefix, EDGEPIPE, *args, "--json"]
        done = subprocess.run(argv, cwd=self._folder, env=env, capture_output=True, check=False)
        if "error" in (answer := json.loads(done.stdout)):
            raise SystemExit(f"{args} failed: {answer['error']}")
        return answer

    def as_onnx(self, name: str, source: str) -> dict[str, Any]:
        """So that PyTorch's export is in no timing."""
        built = self.edgepipe("build", "net.yaml", model=source, runtimes=["onnxruntime"])
        shutil.copy(self._folder / built["variants"][0]["model"]["path"], self._folder / f"{name}.onnx")
        preprocess = self.edgepipe("inspect", source)["preprocess"]
        return {"model": {"source": f"{name}.onnx", "task": "classification"}, "preprocess": preprocess}

    def sturdy_models(self) -> Iterator[tuple[str, dict[str, Any]]]:
        yield "Ultraface", {"model": str(self._data / _FACES), "preprocess": {"mean": 127, "std": 128}}
        for name, source in _MODELS.items():
            yield name, self.as_onnx(name, source)

    def split(self, seed: int) -> dict[str, Any]:
        photos = sorted(self._data.glob("photos/*/*.jpg"))
        random.Random(seed).shuffle(photos)
        for name, chosen in (("evaluation", photos[:_HELD_OUT]), ("calibration", photos[_HELD_OUT:])):
            (self._folder / f"{name}-{seed}").mkdir(exist_ok=True)
            for photo in chosen:
                shutil.copyfile(photo, self._folder / f"{name}-{seed}" / photo.name)
        return {"calibration": f"calibration-{seed}", "evaluation": f"evaluation-{seed}", "benchmark": _UNTIMED}

    def build(self, *settings: str) -> Contender:
        """Of the last manifest, for ONNX Runtime alone, with a cache of its own."""
        cold = f"EDGEPIPE_CACHE={self._folder / 'cold'}"
        argv = [
            "env",
            cold,
            EDGEPIPE,
            "build",
            "net.yaml",
            "--only",
            "*/onnxruntime",
            *(f"--set={each}" for each in settings),
        ]
        return Contender(argv, self._folder, ("cold",), lambda: True)


def _cosines(variants: list[Any]) -> str:
    return ", ".join(f"{each['accuracy']['cosine']:.3f}" if each["accuracy"] else "failed" for each in variants)


def run(folder: Path, rounds: int) -> None:
    bench = _Bench(folder)
    fragile = bench.as_onnx("MobileNetV3-small", _FRAGILE)
    for seed in range(3):
        runtimes = {"onnxruntime": _INT8, "mnn": _INT8, **_STOCK}
        ours, mnn, stock = bench.edgepipe("run", "net.yaml", **fragile, **bench.split(seed), runtimes=runtimes)[
            "variants"
        ]
        share, megabytes, seconds = (
            ours["model"]["int8_share"],
            ours["model"]["bytes"] / 1e6,
            bench.build().seconds(True),
        )
        shown = f"{_cosines([ours, mnn])}; {share:.1%} in int8, {megabytes:.2f} MB, {seconds:.1f} s"
        met = ours["status"] == mnn["status"] == "ok" and share >= 0.9 and megabytes < 3.3 and seconds < 30
        report(
            f"MobileNetV3-small, split {seed}, on onnxruntime, mnn",
            shown,
            _cosines([stock]),
            "",
            "gates; 90%, 3.3 MB, 30 s",
            met,
        )

    everywhere = dict.fromkeys(("onnxruntime", "mnn", "litert", "ncnn"), _INT8) | {"qnn": _INT8}
    host = {"host": {"url": "local", "target": {"os": "linux", "abi": "x86_64", "soc": "SM8650"}}}
    for name, model in bench.sturdy_models():
        *ours, stock = bench.edgepipe(
            "run", "net.yaml", **model, **bench.split(0), runtimes=everywhere | _STOCK, devices=host
        )["variants"]
        met = all(each["status"] == "ok" for each in ours)
        report(f"{name} on {', '.join(everywhere)}", _cosines(ours), _cosines([stock]), "", "gates", met)
        if name in ("ResNet-18", "Inception v3"):
            pairs = [
                [bench.build(f"quantize={each}").seconds(True) for each in ("auto", "minmax")] for _ in range(rounds)
            ]
            auto, plain = map(statistics.median, zip(*pairs, strict=True))
            report(
                "Its build with auto (minmax)",
                f"{auto:.2f} s",
                f"{plain:.2f} s",
                f"{auto / plain - 1:+.0%}",
                "+20%",
                auto <= 1.2 * plain,
            )
        if name == "ResNet-18":
            few, many = (bench.build(f"calibration.crops={crops}") for crops in (1, 10))
            for what, unit, limit, (one, ten) in (
                ("time", "s", 11, (few.seconds(True), many.seconds(True))),
                ("peak memory", "MB", 1.2, (few.peak_mb(), many.peak_mb())),
            ):
                cells = (f"{ten:.1f} {unit}", f"{one:.1f} {unit}", f"{ten / one:.2f}x", f"at most {limit}x")
                report(f"Its {what} with 650 samples (65)", *cells, met=ten <= limit * one)


def run_arm_nn(folder: Path) -> None:
    """Its int8 needs 23.08, which the test suite's lab has for an emulated arm64 board."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    fixture = importlib.import_module("lab.fixture")
    if reason := fixture.why_no_lab():
        raise SystemExit(f"this machine cannot host the lab of test devices: {reason}")
    bench = _Bench(folder)
    with fixture.Lab(fixture.unpack_packages()) as lab:
        board = {
            "devices": {"board": lab.ssh("newboard", target={"os": "linux", "abi": "aarch64"})},
            "sdks": {"armnn": str(lab.packages / "armnn-23.08")},
            "runtimes": {"armnn": _INT8 | {"threads": 1}},
        }
        for name, model in bench.sturdy_models():
            manifest: dict[str, Any] = model | bench.split(0) | board
            bench.edgepipe("build", "net.yaml", **manifest)  # the lab has no network to get the converter from
            (variant,) = bench.edgepipe("run", "net.yaml", prefix=lab.prefix, **manifest)["variants"]
            if variant["accuracy"]:
                shown = f"{_cosines([variant])}; {variant['model']['int8_share']:.1%} in int8"
            else:
                shown = variant["error"]
            report(f"{name} on armnn", shown, "", "", "gates", variant["status"] == "ok")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run_arm_nn(Path(scratch))
