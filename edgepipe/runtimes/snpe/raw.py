"""A program: SAMPLES PORTS FOLDER. Writes the samples as SNPE's raw files, and their input list as FOLDER/list.txt."""

import json
import sys
from pathlib import Path

from edgepipe.measure.translate import to_own
from edgepipe.runner.tensors import read_samples


def main(samples: str, ports: str, folder: str) -> None:
    lines = []
    for number, sample in enumerate(read_samples(samples)):
        entries = []
        for position, (name, array) in enumerate(to_own(sample, json.loads(ports)).items()):
            array.tofile(path := Path(folder, f"{number}-{position}.raw"))
            entries.append(f"{name}:={path}")
        lines.append(" ".join(entries) + "\n")
    Path(folder, "list.txt").write_text("".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
