"""A program: TIMED CHECKED CHANGED. Writes to CHANGED the outputs whose first samples differ in the other two."""

import sys
from pathlib import Path

import numpy as np

from edgepipe.runner.tensors import Array, read_samples

_TOLERANCE = 1e-2  # threads may add in another order from run to run


def same_answer(timed: Array, checked: Array, tolerance: float = _TOLERANCE) -> bool:
    if timed.shape != checked.shape:
        return False
    differs = timed != checked  # leaves out infinities that match
    error = np.linalg.norm(timed[differs].astype(np.float64) - checked[differs])
    return bool(error <= tolerance * np.linalg.norm(checked[np.isfinite(checked)].astype(np.float64)))


def main(timed_file: str, checked_file: str, changed_file: str) -> None:
    timed, checked = next(read_samples(timed_file)), next(read_samples(checked_file))
    changed = [name for name in checked if not same_answer(timed[name], checked[name])]
    Path(changed_file).write_text(", ".join(changed), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
