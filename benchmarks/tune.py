"""`tune` beside a `run` of every variant that it chooses from, on ResNet-18. Both start with no model built."""

import json
import statistics
from pathlib import Path

import numpy as np

from benchmarks.harness import EDGEPIPE, Contender, compare, report
from benchmarks.resnet import SHAPE, write_resnet18
from edgepipe.engine.task import Json

_RUNTIMES = ("onnxruntime", "mnn", "ncnn")
_SAMPLES = 20
_WITHIN = 0.05
_LEAVINGS = ("results", "cache/edgepipe-store/actions", "cache/edgepipe-store/blobs")  # installed converters stay


def run(folder: Path, rounds: int) -> None:
    _write_project(folder)
    _command(folder, "build", "net.yaml").seconds(cold=True)  # installs the converters, which neither side pays for
    seconds, latencies, doubts, disturbed = [], [], [], False
    for _ in range(rounds):
        ours = _command(folder, "tune", "net.yaml").seconds(cold=True)
        (device,) = _document(folder, "tune.json")["devices"]
        doubts += device["doubts"]
        _write_manifest(folder / "all.yaml", _all_that_ran(device["candidates"]))
        seconds.append((ours, _command(folder, "run", "all.yaml").seconds(cold=True)))
        # Both latencies come from the exhaustive search, so they share its moment and its protocol.
        passed = [each for each in _document(folder, "results.json")["variants"] if each["status"] == "ok"]
        medians = {each["id"].removesuffix("/all"): each["latency_ms"]["median"] for each in passed}
        latencies.append((medians[device["winner"]], min(medians.values()), device["winner"]))
        disturbed |= any(each["latency_ms"]["disturbed"] for each in passed)
    found, best, winner = sorted(latencies, key=lambda pair: pair[0] / pair[1])[rounds // 2]
    cells = (f"{found:.2f} ms", f"{best:.2f} ms", f"{found / best - 1:+.1%}", f"within {_WITHIN:.0%}")
    # On a busy machine the exhaustive search is as likely to be the one that is wrong.
    ours_unsure, theirs_unsure = ", a guess" * bool(doubts), ", which other programs disturbed" * disturbed
    work = f"Latency of tune's winner, {winner}{ours_unsure} (the best of an exhaustive search{theirs_unsure})"
    report(work, *cells, met=found / best - 1 <= _WITHIN)
    our_seconds, their_seconds = map(statistics.median, zip(*seconds, strict=True))
    compare(f"Tune ResNet-18 (an exhaustive search of {len(medians)} variants)", our_seconds, their_seconds, target=2)


def _write_project(folder: Path) -> None:
    write_resnet18(folder / "model.onnx")
    (folder / "tensors").mkdir()
    generator = np.random.default_rng(0)
    for number in range(_SAMPLES):
        # Blocks of colour, since the answers to pure noise are all alike and would prove nothing.
        blocks = generator.standard_normal((*SHAPE[:2], 2, 2), np.float32)
        np.save(folder / f"tensors/{number}.npy", blocks.repeat(SHAPE[2] // 2, 2).repeat(SHAPE[3] // 2, 3))
    _write_manifest(folder / "net.yaml", _RUNTIMES)


def _write_manifest(path: Path, runtimes: Json) -> None:
    path.write_text(json.dumps({"model": "model.onnx", "calibration": "tensors", "runtimes": runtimes}))


def _all_that_ran(candidates: list[Json]) -> Json:
    """The exhaustive search is spared the backends that tune found missing or emulated."""
    real = [each["variant"] for each in candidates if each["variant"]["status"] == "ok"]
    real = [each for each in real if not each["emulated"]]
    clusters = {"cores": ["all", "big", "little"]} if any(each["id"].endswith("/big") for each in real) else {}

    def values(runtime: str, axis: str) -> list[Json]:
        return list(dict.fromkeys(each[axis] for each in real if each["runtime"] == runtime and each[axis]))

    return {
        runtime: {axis: values(runtime, axis) for axis in ("backend", "precision", "threads")} | clusters
        for runtime in _RUNTIMES
    }


def _command(folder: Path, *arguments: str) -> Contender:
    return Contender([EDGEPIPE, *arguments], folder, _LEAVINGS, lambda: any(folder.glob("results/*/models")))


def _document(folder: Path, name: str) -> Json:
    (path,) = folder.glob(f"results/*/*/{name}")
    return json.loads(path.read_text())
