"""Times a model in one fresh process."""

import numpy as np

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.errors import TaskError
from edgepipe.measure.jobs import run_job
from edgepipe.runner.tensors import Array, read_samples

_TOLERANCE = 1e-2  # threads may add in another order from run to run


def time_model(context: Context) -> Made:
    finished = run_job(context, timing=context.params["protocol"])
    timed, checked = next(read_samples(finished.outputs)), next(read_samples(context.path("checked")))
    if changed := [name for name in checked if not same_answer(timed[name], checked[name])]:
        raise TaskError(
            f"while it was timed, the model gave another {', '.join(changed)} than when it was checked; "
            "it keeps state or draws random numbers, so its latency proves nothing"
        )
    return Made(value=finished.report)


def same_answer(timed: Array, checked: Array) -> bool:
    if timed.shape != checked.shape:
        return False
    differs = timed != checked  # leaves out infinities that match
    error = np.linalg.norm(timed[differs].astype(np.float64) - checked[differs])
    return bool(error <= _TOLERANCE * np.linalg.norm(checked[np.isfinite(checked)].astype(np.float64)))
