"""Decides whether a variant's answers are good enough."""

import math
from collections.abc import Iterator

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import Json
from edgepipe.errors import GateError, InputError, unknown
from edgepipe.results.likeness import Likeness
from edgepipe.runtimes.runtime import QUANTIZED
from edgepipe.tasks.catalog import TASKS

# By precision: the least cosine, and the least agreement.
DEFAULTS = {"fp32": (0.9999, 0.99), "fp16": (0.999, 0.97), "w8a16": (0.99, 0.95), "int8": (0.97, 0.9)}
MIN_CONFIDENT_SAMPLES = 10
_ALIVE = 0.5  # constant and shuffled outputs score near 0
_EXACTLY_CONSTANT = 1e-7
_FLOAT32_ERROR = 1e-5  # fp16 rounds each value by 2e-4
_NO_REFERENCE = "nothing proves its answers right; name its float original as `model.reference`"
_NOTHING_FOUND = (
    "the float model finds nothing in these samples, so a blind model would pass too; evaluate on photos with objects"
)


def thresholds(precision: str, stated: dict[str, float]) -> dict[str, float]:
    """Lowering `min_cosine` loosens the other defaults with it, but never so far that a dead model passes."""
    min_cosine, min_agreement = DEFAULTS[precision]
    slack = 1 - min(min_cosine, stated.get("min_cosine", 1))
    return {
        "min_cosine": min_cosine,
        "min_centered_cosine": max(_ALIVE, 1 - 10 * slack),
        "min_channel_cosine": _ALIVE,
        "max_error": 1.5 * math.sqrt(2 * slack),  # half as much again as noise at that cosine
        "min_agreement": min_agreement,
    } | stated


def check_outputs(probe: Probe) -> Result:
    """Finds the classifier's output, and refuses names that the model lacks before anything is measured."""
    names = [tensor["name"] for tensor in probe.values["outputs"]]
    for where, name in probe.params["named"]:
        if name not in names:
            raise InputError(f"{probe.host.vault.reveal(where)}: {unknown('output', name, names)}")
    if not probe.params["classifies"]:
        return Result()
    name = probe.params["output"] or names[0]
    shape = probe.values["outputs"][names.index(name)]["shape"] or []
    if sum(size != 1 for size in shape[1:]) > 1:
        raise InputError(f"{name} has shape {shape}, not one score for each class; set `model.task`, or its `output`")
    return Result(value=name)


def check_accuracy(probe: Probe) -> Result:
    """The value says why the variant stays unchecked, if it does."""
    gates, values = probe.params["gates"], probe.values
    outputs = {name: Likeness(**found) for name, found in values.get("likeness", {}).items()}
    judged = {name: each for name, each in outputs.items() if not gates["outputs"].get(name, {}).get("ignore")}
    scores, by_task = values.get("metrics", {}), TASKS[probe.params["task"]].against_float
    metric_gates = {name: gate for name, gate in by_task.items() if name in scores} | {
        name: gate for name, gate in gates["metrics"].items() if name in scores or name not in by_task
    }
    failures, doubts = [], [why_unchecked(judged, bool(metric_gates)) if outputs else _NO_REFERENCE]
    relied_on = probe.params["precision"] in QUANTIZED or by_task.keys() & gates["metrics"].keys()
    if outputs and relied_on and by_task.keys() - scores.keys():
        doubts.append(_NOTHING_FOUND)
    for name, likeness in judged.items():
        limits, ranks = limits_of(probe.params["precision"], gates, name, values["classifier"])
        failures += [f"{name}: {failure}" for failure in output_failures(likeness, limits, ranks)]
        if (
            "min_agreement" in _stated(gates, name)
            and not likeness.discrete
            and likeness.confident < MIN_CONFIDENT_SAMPLES
        ):
            doubts.append(
                f"{name}: min_agreement needs one score for each class, and {MIN_CONFIDENT_SAMPLES} samples where the "
                f"float model is confident; there are {likeness.confident}"
            )
    # Against itself, the float model has no error and finds everything.
    perfect = {name: float("min" in gate) for name, gate in by_task.items()}
    failures += _metric_failures(metric_gates, scores, perfect | values.get("reference_metrics", {}))
    if failures:
        raise GateError("\n".join(failures))
    if (
        probe.params["precision"] == "fp16"
        and outputs
        and all(each.error < _FLOAT32_ERROR for each in outputs.values())
    ):
        doubts.append("its answers are as exact as fp32's, so this build of the runtime most likely ignores fp16")
    return Result(value={"unchecked": "\n".join(filter(None, doubts)) or None})


def limits_of(precision: str, gates: Json, output: str, classifier: str | None) -> tuple[dict[str, float], bool]:
    """Also returns whether agreement counts. The largest element of a box or an embedding is no answer."""
    stated = _stated(gates, output)
    return thresholds(precision, stated), output == classifier or "min_agreement" in stated


def _stated(gates: Json, output: str) -> dict[str, float]:
    both = gates | gates["outputs"].get(output, {})
    return {key: value for key, value in both.items() if key.startswith("min_") or key == "max_error"}


def output_failures(likeness: Likeness, limits: dict[str, float], ranks: bool) -> Iterator[str]:
    if likeness.fault:
        yield likeness.fault
        return

    def below(what: str, value: float | None, gate: str, meaning: str = "") -> Iterator[str]:
        if value is not None and value < limits[gate]:
            yield f"{what} {apart(value, limits[gate])} is below {limits[gate]:g} ({gate}){meaning}"

    if likeness.discrete:
        yield from below("the share of equal values", likeness.agreement, "min_agreement")
    else:
        yield from below("cosine", likeness.cosine, "min_cosine")
        if likeness.cosine >= limits["min_cosine"] and likeness.error > limits["max_error"]:
            error = apart(likeness.error, limits["max_error"])
            yield f"relative error {error} is above {limits['max_error']:.3g} (max_error)"
        if ranks and likeness.confident >= MIN_CONFIDENT_SAMPLES:
            what = f"on {likeness.confident} confident samples, agreement"
            yield from below(what, likeness.confident_agreement, "min_agreement")
    dead = "; it does not follow its input" * ((likeness.centered_cosine or 0) < _ALIVE)
    yield from below("centered cosine", likeness.centered_cosine, "min_centered_cosine", dead)
    lost = "; they are lost beside the larger values"
    yield from below(f"in {likeness.channels}, cosine", likeness.channel_cosine, "min_channel_cosine", lost)


def why_unchecked(judged: dict[str, Likeness], has_metric_gates: bool) -> str | None:
    if not judged:
        return None if has_metric_gates else "every output is ignored, and no metric has a gate"
    still = [name for name, each in judged.items() if each.centered_cosine is None]
    if len(still) < len(judged):
        # Beside outputs that move, one that never does is a table, such as a detector's anchors.
        still = [name for name in still if judged[name].variation > _EXACTLY_CONSTANT]
    if not still:
        return None
    return (
        f"the reference's {', '.join(still)} barely varies over these samples, so a dead model would pass too; "
        "evaluate on more varied inputs"
    )


def _metric_failures(gates: dict[str, Json], scores: dict[str, float], reference: dict[str, float]) -> Iterator[str]:
    for name, gate in gates.items():
        if name not in scores:
            other = f", or gate {name}_vs_float" * (f"{name}_vs_float" in reference)
            raise InputError(
                f"gates.metrics.{name}: there are no labels to score it with; add `evaluation.labels`{other}"
            )
        if name not in reference and gate.keys() & {"max_drop", "max_rise"}:
            raise InputError(f"gates.metrics.{name}: there is no float model to compare with; add `model.reference`")
        score, base = scores[name], reference.get(name)
        bounds = {"min": gate.get("min"), "max": gate.get("max")}
        bounds |= {key: base + sign * gate[key] for key, sign in (("max_drop", -1), ("max_rise", 1)) if key in gate}
        float_score = "" if base is None else f"; the float model scores {base:.4g}"
        for key, bound in bounds.items():
            side = "below" if key in ("min", "max_drop") else "above"
            if bound is not None and (score < bound) == (side == "below") and not math.isclose(score, bound):
                yield f"{name} {apart(score, bound)} is {side} {bound:g} ({key}){float_score}"


def apart(value: float, limit: float) -> str:
    """With enough digits to differ from the limit."""
    return next(
        (
            f"{value:.{digits}g}"
            for digits in range(3, 17)
            if (float(f"{value:.{digits}g}") - limit) * (value - limit) > 0
        ),
        repr(value),
    )
