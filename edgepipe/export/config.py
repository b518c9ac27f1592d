"""config.json, which the exported class reads, and golden.json, which its check reads."""

from edgepipe.engine.task import Json
from edgepipe.manifest.variants import Variant
from edgepipe.measure.ports import is_fixed
from edgepipe.results.gates import limits_of

# Another device of the same kind may have other kernels.
_TOLERANCES = {"fp32": 1e-3, "fp16": 2e-2, "w8a16": 2e-2, "int8": 3e-2}
_LEAST_CHANGE = 1e-3
_PORT_KEYS = ("name", "dtype", "shape", "scale", "zero_point", "axes")


def model_config(setup: Json, inputs: list[Json], outputs: list[Json], ports: Json, task: Json) -> Json:
    """Each tensor is the canonical one, and its `in_file` is the port that measure/ports.py describes."""

    def fixed(tensor: Json) -> Json:
        return tensor | {"shape": tensor["shape"] if is_fixed(tensor["shape"]) else None}

    def paired(side: str, tensors: list[Json]) -> list[Json]:
        return [
            fixed(tensor) | {"in_file": fixed({key: port[key] for key in _PORT_KEYS if key in port})}
            for tensor, port in zip(tensors, ports[side], strict=True)
        ]

    decoding = {key: value for key, value in task.items() if key != "names"}
    return {"setup": setup, "task": decoding, "inputs": paired("inputs", inputs), "outputs": paired("outputs", outputs)}


def golden_limits(variant: Variant, config: Json, from_device: bool) -> Json:
    """Outputs that the device did not give itself can only be held to the gate's `max_error`, if it has one."""
    gates = variant.gates.model_dump(exclude_none=True)
    tolerances = {
        name: _TOLERANCES[variant.precision]
        if from_device
        else limits_of(variant.precision, gates, name, None)[0]["max_error"]
        for name in (each["name"] for each in config["outputs"])
        if from_device or not gates["outputs"].get(name, {}).get("ignore")
    }
    return {
        "grey_levels": {each["name"]: 1 / max(each["image"]["std"]) for each in config["inputs"] if each["image"]},
        "tolerances": tolerances,
        "least_change": _LEAST_CHANGE if from_device else max(tolerances.values(), default=0),
    }
