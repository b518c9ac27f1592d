"""A pool of simulated devices on a real cluster, and the shared cache on a real S3 server, all on loopback."""

import importlib
import json
import os
import shutil
import statistics
import sys
from pathlib import Path
from types import ModuleType

import yaml

from benchmarks.harness import EDGEPIPE, Contender, compare
from benchmarks.headline import EXAMPLE, made_four_models, write_example

_PHONES = 8
_WAIT_SECONDS = 18  # of each variant, on its device


def run(folder: Path, rounds: int) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    fixture, servers = (importlib.import_module(f"lab.{name}") for name in ("fixture", "servers"))
    if reason := fixture.why_no_lab() or (not shutil.which("rclone") and "it lacks rclone"):
        raise SystemExit(f"this machine cannot host the lab of test devices: {reason}")
    for name in ("shared", "pool"):
        (folder / name).mkdir()
    shared_cache(folder / "shared", rounds, servers)
    pool(folder / "pool", fixture, servers)


def shared_cache(folder: Path, rounds: int, servers: ModuleType) -> None:
    write_example(folder)

    def build(variables: dict[str, str], built: bool) -> float:
        def did_it() -> bool:
            return made_four_models(folder) and ("s  calibrate" in (folder / "log.txt").read_text()) == built

        argv = ("env", *map("=".join, variables.items()), EDGEPIPE, "build", EXAMPLE)
        return Contender(argv, folder, ("cache", "results"), did_it).seconds(cold=True)

    cold = build({}, built=True)
    with servers.Servers(folder, os.environ) as running:
        on_s3 = running.s3()[1]
        build(on_s3, built=True)
        in_a_folder = {"EDGEPIPE_SHARED_CACHE": str(folder / "s3/data/bucket/team")}
        for store, variables in (("S3", on_s3), ("a folder", in_a_folder)):
            warm = statistics.median(build(variables, built=False) for _ in range(rounds))
            compare(f"Inception v3 example, `build` from a shared cache in {store} (with none)", warm, cold, 5)


def pool(folder: Path, fixture: ModuleType, servers: ModuleType) -> None:
    """Each phone is a real adbd that says it is too hot, so each timing waits. That varies too little to repeat."""
    zoo = importlib.import_module("zoo")
    (folder / "net.onnx").write_bytes(zoo.dense().SerializeToString())
    with fixture.Lab(fixture.unpack_packages()) as lab, servers.Servers(folder, os.environ, lab.prefix) as running:
        urls = [lab.attach_phone(15601 + number, "SM8650", celsius=90) for number in range(_PHONES)]
        running.scheduler()
        for name, attached in (("a", urls[::2]), ("b", urls[1::2])):
            (folder / f"{name}.yaml").write_text(yaml.safe_dump({"devices": dict(zip("abcd", attached, strict=True))}))
            running.worker(name, folder / f"{name}.yaml").wait()
        manifest = {
            "model": "net.onnx",
            "runtimes": {f"copy{number}": {"runtime": "onnxruntime", "threads": 1} for number in range(_PHONES)},
            "devices": {"phones": lab.fast_phone(url="adb://", match={"soc": "SM8650"})},
            "sdks": {"onnxruntime": lab.sdk},
            "benchmark": {"processes": 1, "min_seconds": 0},
        }
        (folder / "net.yaml").write_text(yaml.safe_dump(manifest))

        def seconds(devices: int, wait: int) -> float:
            def did_it() -> bool:
                variants = json.loads(max(folder.glob("results/net/*/results.json")).read_text())["variants"]
                return len({each["device_id"] for each in variants if each["latency_ms"]}) == devices

            settings = [f"benchmark.cool_seconds={wait}", *[f"devices.phones.url={urls[0]}"] * (devices == 1)]
            argv = [*lab.prefix, EDGEPIPE, "run", "net.yaml", "--cluster", running.address]
            return Contender([*argv, *(f"--set={each}" for each in settings)], folder, (), did_it).seconds(cold=False)

        seconds(_PHONES, wait=0)  # builds, uploads and checks
        work = f"{_PHONES} variants that each wait {_WAIT_SECONDS} s, on {_PHONES} simulated devices (on one)"
        compare(work, seconds(_PHONES, _WAIT_SECONDS), seconds(1, _WAIT_SECONDS), 7)
