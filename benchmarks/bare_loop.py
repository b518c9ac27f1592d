"""The least that times a model: bare_loop.py RUNTIME MODEL THREADS RUNS. Prints the median in milliseconds."""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

_IMAGE = np.random.default_rng(0).uniform(-1, 1, (1, 3, 224, 224)).astype(np.float32)


def _onnxruntime(model: str, threads: int) -> Callable[[], object]:
    import edgepipe  # noqa: F401, I001  switches telemetry off
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    return lambda: session.run(None, {"input": _IMAGE})


def _mnn(model: str, threads: int) -> Callable[[], object]:
    import MNN

    interpreter = MNN.Interpreter(model)
    session = interpreter.createSession({"numThread": threads, "precision": "high"})
    image = MNN.Tensor(_IMAGE.shape, MNN.Halide_Type_Float, _IMAGE, MNN.Tensor_DimensionType_Caffe)
    interpreter.getSessionInput(session).copyFrom(image)
    return lambda: interpreter.runSession(session)


def main(runtime: str, model: str, threads: str, runs: str) -> None:
    infer = {"onnxruntime": _onnxruntime, "mnn": _mnn}[runtime](model, int(threads))
    seconds = []
    for _ in range(4 + int(runs)):
        started = time.perf_counter()
        infer()
        seconds.append(time.perf_counter() - started)
    print(statistics.median(seconds[4:]) * 1e3)


if __name__ == "__main__":
    main(*sys.argv[1:])
