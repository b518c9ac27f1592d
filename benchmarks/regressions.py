"""How often verdicts are wrong: in simulation, and on this machine."""

import json
import math
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import EDGEPIPE, report
from benchmarks.resnet import write_resnet18
from edgepipe.history.shifts import find_shift, point_of
from edgepipe.history.standing import Point
from edgepipe.history.watch import ROUNDS
from edgepipe.manifest.nightly import Regression
from edgepipe.results.document import Verdict

_SERIES, _PROCESSES, _ITERATIONS = 20, 5, 64
_NIGHT_NOISE, _PROCESS_NOISE, _ITERATION_NOISE = 0.02, 0.02, 0.05
_UNCHANGED_RUNS = 20


class _Series:
    """Measuring again shares the night's noise."""

    def __init__(self, generator: np.random.Generator, pinned: bool) -> None:
        self._generator, self._pinned, self._settings = generator, pinned, Regression()
        self._points: list[Point] = []

    def alarms(self, slowdown: float = 0) -> bool:
        level = math.log(10 * (1 + slowdown)) + self._generator.normal(0, _NIGHT_NOISE)
        measured = [self._measure(level)]
        for _ in range(ROUNDS):
            if self._verdict(point_of(measured)) is not Verdict.REGRESSED:
                break
            measured.append(self._measure(level))
        self._points.append(point_of(measured, self._verdict(point_of(measured))))
        return self._points[-1].verdict is Verdict.REGRESSED

    def _measure(self, level: float) -> list[float]:
        processes = self._generator.normal(level, _PROCESS_NOISE, (_PROCESSES, 1))
        samples = np.exp(processes + self._generator.normal(0, _ITERATION_NOISE, (_PROCESSES, _ITERATIONS)))
        return list(np.median(samples, axis=1).tolist())

    def _verdict(self, point: Point) -> Verdict:
        shift = find_shift(self._points, 0 if self._pinned else None, point, _SERIES, self._settings)
        return shift.verdict if shift else Verdict.NO_BASELINE


def simulate(suites: int = 100, nights: int = 60) -> None:
    generator = np.random.default_rng(0)
    for pinned in (False, True):
        alarms = 0
        for _ in range(suites):
            suite = [_Series(generator, pinned) for _ in range(_SERIES)]
            alarms += sum(any([each.alarms() for each in suite]) for _ in range(nights))  # noqa: C419
        share, work = alarms / (suites * nights), "with the first pinned" if pinned else f"{_SERIES} simulated series"
        report(f"Nights with a false alarm, {work}", f"{share:.2%}", "", "", "at most 1%", share <= 0.01)
    for history in (14, 30):
        found = 0
        for _ in range(trials := suites * _SERIES):
            series = _Series(generator, pinned=False)
            for _ in range(history):
                series.alarms()
            found += series.alarms(0.1) or series.alarms(0.1)
        work = f"10% slowdowns found by the second night, after {history} nights"
        report(work, f"{found / trials:.1%}", "", "", "90%", found >= 0.9 * trials)


def run(folder: Path, rounds: int) -> None:
    simulate()
    (folder / "net.yaml").write_text("model: net.onnx\nruntimes: [onnxruntime, mnn]\n")

    def verdicts() -> list[Any]:
        env = os.environ | {"EDGEPIPE_CACHE": str(folder / "cache")}
        done = subprocess.run(
            [EDGEPIPE, "run", "net.yaml", "--json"], cwd=folder, env=env, capture_output=True, check=False
        )
        return [each["regression"] for each in json.loads(done.stdout)["variants"]]

    write_resnet18(folder / "net.onnx")
    alarms = sum(any(each["verdict"] == "regressed" for each in verdicts()) for _ in range(_UNCHANGED_RUNS))
    report(f"Alarms in {_UNCHANGED_RUNS} runs of an unchanged ResNet-18", str(alarms), "", "", "0", not alarms)
    write_resnet18(folder / "net.onnx", extra_convolutions=5)  # each is 6.4% of its multiply-accumulates
    slower = verdicts()
    found = ", ".join(f"{each['verdict']} ({each['change'] or 0:+.0%})" for each in slower)
    report(
        "The same with 32% more arithmetic",
        found,
        "",
        "",
        "regressed",
        all(each["verdict"] == "regressed" for each in slower),
    )
