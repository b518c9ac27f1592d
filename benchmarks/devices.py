"""Uploads and repeat runs, on the test suite's lab: a real adbd and a real sshd on loopback."""

import importlib
import subprocess
import sys
from pathlib import Path


def run(folder: Path, rounds: int) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    fixture = importlib.import_module("lab.fixture")
    if reason := fixture.why_no_lab():
        raise SystemExit(f"this machine cannot host the lab of test devices: {reason}")
    with fixture.Lab(fixture.unpack_packages()) as lab:
        for module in ("uploads", "repeats"):
            subprocess.run([*lab.prefix, sys.executable, "-m", f"benchmarks.{module}", folder, str(rounds)], check=True)
