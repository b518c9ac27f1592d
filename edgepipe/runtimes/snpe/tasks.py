"""The tasks that make a variant's DLC. Which they are is known only once its chip is."""

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.task import OUT, Json, Kind, Needs, Output, Process, Task, Value, distinct_id
from edgepipe.engine.tree import digest_of
from edgepipe.errors import UnavailableError
from edgepipe.runtimes.runtime import QUANTIZED, ModelRequest
from edgepipe.runtimes.snpe.chips import ON_HEXAGON, chip_of, soc_lacks
from edgepipe.runtimes.snpe.sdk import Sdk
from edgepipe.runtimes.snpe.udo import CONFIGS, PACKAGES
from edgepipe.toolchains.installed import InstalledSdk

MODEL_FILE = "model/model.dlc"
_TOOL_NEEDS = Needs(memory_mb=500, copies={"model": 6})


def model_tasks(request: ModelRequest) -> tuple[Output, list[Task]]:
    assert request.sdk
    options = request.options

    def files(option: str) -> dict[str, Output]:
        return {name: output for name, output in request.option_files.items() if name.startswith(option)}

    fit = Task(
        "fit the model to SNPE",
        f"{__package__}.fit:fit",
        inputs={"model": request.canonical},
        needs=Needs(Process.SHARED, memory_mb=100, copies={"model": 3}, tools=("onnx",)),
    )
    convert = Task(
        f"convert {request.label}",
        f"{__package__}.convert:convert",
        params={"args": request.convert_args} | {key: options[key] for key in ("converter", "channels_last")},
        inputs={"model": Output(fit.id), **files(CONFIGS)},
        values={"source": Value(fit.id)},
        needs=_TOOL_NEEDS,
    )
    later = files(PACKAGES) | ({"samples": request.calibration()} if request.precision in QUANTIZED else {})
    finish = Task(
        f"choose the DLC for {request.device}/{request.label}/{request.backend}/{request.precision}",
        f"{__name__}:plan_finish",
        Kind.PROBE,
        {key: getattr(request, key) for key in ("label", "backend", "precision", "options")}
        | {
            "float": convert.id,
            "keeps_float": bool(request.quantize["keep_float"]),
            "inputs": {name: [output.task, output.name] for name, output in later.items()},
        },
        values={"soc": request.soc()} if request.backend in ON_HEXAGON else {},
    )
    return Output(finish.id), [fit, request.sdk.serve(convert), request.sdk.serve(finish)]


def plan_finish(probe: Probe) -> Result:
    params, sdk, cache = probe.params, InstalledSdk.of(probe.params), _cache(probe)
    assert sdk
    label, precision, options = params["label"], params["precision"], params["options"]
    inputs = {name: Output(*output) for name, output in params["inputs"].items()}
    caching = {"cache": cache, "prepare_args": options["prepare_args"]}
    for_chip = f" for {cache['soc'] or cache['unit'].upper()}" if cache else ""
    tasks: list[Task] = []

    def add(title: str, function: str, settings: Json, more: dict[str, Output]) -> None:
        source = tasks[-1].id if tasks else params["float"]
        task = Task(
            distinct_id(title, digest_of([source, settings])),
            f"{__package__}.quantize:{function}",
            params=settings,
            inputs={"model": Output(source), **more},
            values={"signature": Value(source)},
            needs=_TOOL_NEEDS,
        )
        tasks.append(sdk.serve(task))

    at_once = bool(cache) and Sdk.of(probe).is_first_generation
    if precision in QUANTIZED:
        settings = {"precision": precision, "args": options["quantize_args"], "keeps_float": params["keeps_float"]}
        settings |= {"per_channel": options["per_channel"], "for_htp": bool(cache) and cache["unit"] == "htp"}
        settings |= caching if at_once else {"cache": None}
        add(f"quantize {label} to {precision}{for_chip * at_once}", "quantize", settings, inputs)
    if cache and not at_once:
        inputs.pop("samples", None)
        add(f"prepare {label} in {precision}{for_chip}", "prepare", caching, inputs)
    if tasks:
        return Result(then=tuple(tasks))
    source = params["float"]
    inputs, values = {OUT: Output(source)}, {"signature": Value(source)}
    return Result(
        then=(
            Task(
                distinct_id(f"take {label} in float", digest_of(source)),
                f"{__name__}:pass_on",
                Kind.PROBE,
                {},
                {},
                inputs,
                values,
            ),
        )
    )


def pass_on(probe: Probe) -> Result:
    return Result(probe.inputs, probe.values["signature"])


def _cache(probe: Probe) -> Json:
    """The HTP and the HTA are different units, and an older DSP needs no cache."""
    backend, precision, sdk = probe.params["backend"], probe.params["precision"], Sdk.of(probe)
    if backend not in ON_HEXAGON:
        return None
    chip = chip_of(probe.values["soc"], probe.params["options"]["hexagon"])
    if lack := soc_lacks(backend, precision, chip.soc):
        raise UnavailableError(lack)
    if sdk.is_first_generation and precision == "fp16":
        raise UnavailableError(f"{sdk} cannot prepare fp16 for the DSP; use int8, or release 2")
    if backend == "aip":  # later releases compile for the HTA on the device
        return {"unit": "hta", "soc": None} if sdk.is_first_generation else None
    if not chip.soc.has_htp:
        return None
    return {"unit": "htp", "soc": chip.soc.name.lower() if chip.is_listed else None, "hexagon": chip.soc.hexagon}
