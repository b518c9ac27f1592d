"""Outputs as they are."""

import numpy as np

from edgepipe.engine.task import Json
from edgepipe.runner.tensors import Sample
from edgepipe.tasks.decoder import Decoder


class Raw(Decoder):
    def settle(self, trusted: Sample) -> bool:
        """Any outputs will do."""
        return True

    def answer(self, sample: Sample, transform: Json) -> Json:
        outputs = {}
        for name, array in sample.items():
            values = array.astype(object)
            values[~np.isfinite(array)] = None  # JSON has no NaN
            outputs[name] = {"dtype": array.dtype.name, "shape": array.shape, "values": values.ravel().tolist()}
        return {"outputs": outputs}
