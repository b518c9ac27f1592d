"""DIGITS MODEL SEEN UNSEEN. Trains a small classifier, and saves it as a SavedModel."""

import sys
from pathlib import Path

import keras
import numpy as np


def main(digits: str, saved: str, seen: str, unseen: str) -> None:
    table = np.loadtxt(digits, np.float32, delimiter=",")
    images, labels = table[:, :64].reshape(-1, 8, 8, 1) / 16, table[:, 64].astype(int)
    keras.utils.set_random_seed(0)
    layers = [
        keras.Input((8, 8, 1), name="image"),
        keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
        keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
        keras.layers.Flatten(),
        keras.layers.Dense(10, activation="softmax"),
    ]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(images[:-100], labels[:-100], batch_size=64, epochs=6, verbose=0)
    model.export(saved)
    for number in range(-100, 100):
        path = Path(unseen if number < 0 else seen, str(labels[number]), f"{abs(number)}.npy")
        path.parent.mkdir(exist_ok=True)
        np.save(path, images[number])


if __name__ == "__main__":
    main(*sys.argv[1:])
