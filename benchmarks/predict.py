"""`predict` of one photo on the host, with the Inception v3 example. It has no peer."""

import statistics
import subprocess
from pathlib import Path

from PIL import Image

from benchmarks.harness import EDGEPIPE, Contender, report

_COFFEE = "pypi://scikit-image==0.26.0/skimage/data/coffee.png"
_TARGET_SECONDS = 1.5


def run(folder: Path, rounds: int) -> None:
    subprocess.run([EDGEPIPE, "init", "--example", "inception_v3"], cwd=folder, check=True, capture_output=True)

    def seconds(*arguments: str) -> float:
        argv = (EDGEPIPE, "predict", "manifests/inception_v3.yaml", *arguments)
        return Contender(argv, folder, (), lambda: "espresso" in (folder / "log.txt").read_text()).seconds(cold=False)

    seconds(_COFFEE, "--draw")
    (drawn,) = folder.glob("results/*/predictions/**/*.png")

    def on_a_new_photo(number: int) -> float:
        with Image.open(drawn) as photo:
            photo.crop((120, number, photo.width, photo.height)).save(folder / "new.jpg")  # without the caption
        return seconds("new.jpg")

    new = statistics.median(map(on_a_new_photo, range(rounds)))
    again = statistics.median(seconds("new.jpg") for _ in range(rounds))
    for work, taken in (("a photo seen before", again), ("a new photo", new)):
        target = f"{_TARGET_SECONDS:g} s"
        report(
            f"Inception v3 example, cached `predict` of {work}",
            f"{taken:.2f} s",
            "",
            "",
            target,
            taken < _TARGET_SECONDS,
        )
