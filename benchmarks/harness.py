"""Times whole commands, taking turns, and prints how they compare."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from edgepipe import NO_TELEMETRY

EDGEPIPE = str(Path(sys.executable).with_name("edgepipe"))

_PEERS = Path(os.environ.get("EDGEPIPE_PEERS") or Path(__file__).with_name(".peers"))
# Olive queues a heartbeat before it reads its own switch, but looks at CI first.
_QUIET = NO_TELEMETRY | {"CI": "1", "OLIVE_DISABLE_TELEMETRY": "1"}
_KEEP_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}  # pip compiles the peers, but not an editable install


def peer(name: str, *requirements: str, program: str | None = None, python: str = sys.executable) -> str:
    """The command of a peer, in an environment of its own."""
    command = _PEERS / name / "bin" / (program or name)
    if not (done := _PEERS / name / "installed").exists():
        subprocess.run([python, "-m", "venv", _PEERS / name], check=True)
        subprocess.run([command.with_name("pip"), "install", "--quiet", *requirements], check=True)
        done.touch()
    return str(command)


@dataclass(frozen=True)
class Contender:
    argv: Sequence[str]
    folder: Path
    leavings: Sequence[str]  # what a cold run starts without
    check: Callable[[], bool]  # that it did the work

    def seconds(self, cold: bool) -> float:
        self._reset(cold)
        started = time.perf_counter()
        with self._running() as process:
            process.wait()
            return time.perf_counter() - started

    def peak_mb(self) -> float:
        """Of all its processes together, with shared pages counted once. Sampling takes time, so it has its own run."""
        self._reset(cold=True)
        return self._sampled(lambda process: process.memory_full_info().pss, 0.01)[1]

    def cost(self) -> tuple[float, float]:
        """Seconds, and peak MB. Resident sizes can be sampled in the same run, but count shared pages twice."""
        return self._sampled(lambda process: process.memory_info().rss, 0.05)

    def _sampled(self, size: Callable[[psutil.Process], int], pause: float) -> tuple[float, float]:
        peak, ended, started = 0, threading.Event(), time.perf_counter()

        def sample(root: psutil.Process) -> None:
            nonlocal peak
            while not ended.wait(pause):
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, sum(map(size, (root, *root.children(True)))))

        with self._running() as process:
            threading.Thread(target=sample, args=(psutil.Process(process.pid),), daemon=True).start()
            process.wait()
            ended.set()
            return time.perf_counter() - started, peak / 1e6

    def _reset(self, cold: bool) -> None:
        for name in self.leavings if cold else ():
            shutil.rmtree(self.folder / name, ignore_errors=True)

    @contextlib.contextmanager
    def _running(self) -> Iterator[subprocess.Popen[bytes]]:
        log = self.folder / "log.txt"
        env = os.environ | _QUIET | _KEEP_BYTECODE | {"EDGEPIPE_CACHE": str(self.folder / "cache")}
        with (
            open(log, "wb") as sink,
            subprocess.Popen(self.argv, cwd=self.folder, env=env, stdout=sink, stderr=sink) as process,
        ):
            yield process
        if process.returncode or not self.check():
            raise SystemExit(f"{self.argv} did not do its work:\n{log.read_text()[-3000:]}")


def race(work: str, ours: Contender, theirs: Contender, cold: bool, rounds: int, target: float) -> None:
    pairs = [(ours.seconds(cold), theirs.seconds(cold)) for _ in range(rounds)]
    our_seconds, their_seconds = map(statistics.median, zip(*pairs, strict=True))
    compare(work, our_seconds, their_seconds, target)


def compare(work: str, our_seconds: float, their_seconds: float, target: float) -> None:
    ratio = their_seconds / our_seconds
    report(work, f"{our_seconds:.2f} s", f"{their_seconds:.2f} s", f"{ratio:.1f}x", f"{target:g}x", ratio >= target)


def report(work: str, ours: str, theirs: str, ratio: str, target: str, met: bool) -> None:
    print(f"| {work} | {ours} | {theirs} | {ratio} | {target}{'' if met else ', missed'} |", flush=True)
