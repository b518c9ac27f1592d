"""A file of samples, read and written one at a time.

Each sample is a line of JSON that lists its tensors' names, types and shapes, then their raw bytes in that order.
"""

import json
import math
import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Sample = dict[str, Array]


def write_samples(path: str | Path, samples: Iterable[Sample]) -> int:
    count = 0
    with open(path, "wb") as file:
        for sample in samples:
            header = [{"name": name, "dtype": array.dtype.name, "shape": array.shape} for name, array in sample.items()]
            file.write(json.dumps(header, ensure_ascii=False).encode() + b"\n")
            for array in sample.values():
                file.write(array.tobytes())
            count += 1
    return count


def read_samples(path: str | Path) -> Iterator[Sample]:
    with open(path, "rb") as file:
        while header := file.readline():
            sample = {entry["name"]: np.empty(entry["shape"], entry["dtype"]) for entry in json.loads(header)}
            for array in sample.values():
                if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
                    raise EOFError(f"{path} is cut short")
            yield sample


def map_samples(path: str | Path) -> list[Sample]:
    """All samples at once, read from disk as they are used. Changes to them stay in memory."""
    with open(path, "rb") as file:
        buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    samples = []
    while header := buffer.readline():
        sample = {}
        for entry in json.loads(header):
            array = np.frombuffer(buffer, entry["dtype"], math.prod(entry["shape"]), buffer.tell())
            sample[entry["name"]] = array.reshape(entry["shape"])
            buffer.seek(array.nbytes, 1)
        samples.append(sample)
    return samples
