import time

import numpy as np


class DenseAdapter:
    version = np.__version__
    backend_used = "cpu"

    def __init__(self, setup):
        self.settings, self._setup, self._runs = setup.options, setup, []
        kind = np.float64 if setup.options["accumulate_in_double"] else np.float32
        self._layers = {name: weights.astype(kind) for name, weights in np.load(setup.model).items()}

    def bind(self, sample):
        def infer():
            values, calls = sample[self._setup.inputs[0]], []
            for name, weights in self._layers.items():
                started = time.perf_counter()
                values = values @ weights
                calls.append((name, "MatMul", "cpu", (time.perf_counter() - started) * 1e3))
            self._runs += [calls] * self._setup.profile
            return [values.astype(np.float32)]

        return infer

    def profile(self):
        return self._runs

    def save_state(self):
        """It keeps nothing."""

    def trace(self, sample, folder):
        """It has no int8."""
