"""Runs inside the lab. What a device adds to a repeat run, over the same runner and measurement on the host."""

import os
import re
import statistics
import sys
from pathlib import Path

import yaml

from benchmarks.harness import EDGEPIPE, Contender, report
from benchmarks.resnet import write_resnet18


def main(folder: Path, rounds: int) -> None:
    write_resnet18(folder / "model.onnx")
    native = {"toolchain": {"prefix": ""}}  # x86-64 on both devices, so that emulation is not measured
    devices = {
        "host": {"url": "local", **native},
        "ssh": {"url": "ssh://host", "ssh_config": os.environ["LAB_RUN"] + "/ssh_config", **native},
        "adb": {"url": "adb://", "target": {"os": "android", "abi": "x86_64"}, **native},
    }
    sdks = {"onnxruntime": os.environ["LAB"] + "/sdk"}
    manifest = {"model": "model.onnx", "runtimes": ["onnxruntime"], "devices": devices, "sdks": sdks}
    (folder / "net.yaml").write_text(yaml.safe_dump(manifest))

    def seconds(device: str) -> float:
        def passed() -> bool:
            return bool(re.search(r"  ok\b", (folder / "log.txt").read_text()))

        return Contender((EDGEPIPE, "run", "net.yaml", "--only", f"{device}/*"), folder, (), passed).seconds(cold=False)

    _, *repeats = ({device: seconds(device) for device in devices} for _ in range(1 + 3 * rounds))
    medians = {device: statistics.median(each[device] for each in repeats) for device in devices}
    for device in ("ssh", "adb"):
        added = medians[device] - medians["host"]
        cells = (f"{medians[device]:.2f} s", f"{medians['host']:.2f} s", f"{added:+.2f} s", "under 0.5 s")
        report(f"A repeat `run` over {device} (the same on the host)", *cells, met=added < 0.5)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
