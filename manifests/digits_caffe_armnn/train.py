"""DIGITS WEIGHTS SEEN UNSEEN. Fits the last layer of deploy.prototxt over seeded filters, without Caffe."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def layer(name: str, weights: Any) -> bytes:
    blob = field(5, weights.astype("<f4").tobytes()) + field(7, field(1, b"".join(map(varint, weights.shape))))
    return field(100, field(1, name.encode()) + field(7, blob))


def main(digits: str, weights: str, seen: str, unseen: str) -> None:
    table = np.loadtxt(digits, np.uint8, delimiter=",")
    pixels, labels = table[:-100, :64].reshape(-1, 8, 8) * 15, table[:-100, 64]
    filters = np.random.default_rng(0).standard_normal((32, 1, 3, 3)) / 3
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(pixels / 255, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    maps = np.maximum(np.einsum("nhwij,cij->nchw", windows, filters[:, 0]), 0)
    features = maps.reshape(-1, 32, 4, 2, 4, 2).max((3, 5)).reshape(len(maps), -1)
    dense = np.linalg.solve(features.T @ features + np.eye(512), features.T @ np.eye(10)[labels] * 10)
    Path(weights).write_bytes(layer("conv", filters) + layer("score", dense.T))
    for number in range(-100, 100):
        path = Path(unseen if number < 0 else seen, str(table[number, 64]), f"{abs(number)}.png")
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(table[number, :64].reshape(8, 8) * 15).save(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
