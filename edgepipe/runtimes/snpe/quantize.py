"""From the float DLC to the one that a backend loads: quantized, and with an offline cache."""

import json
import re
from pathlib import Path

from edgepipe.engine.children import python_module
from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError, TaskError
from edgepipe.runtimes.snpe import udo
from edgepipe.runtimes.snpe.dlc import RECORD, output_line, read_dlc, write_record
from edgepipe.runtimes.snpe.tasks import MODEL_FILE
from edgepipe.runtimes.snpe.tools import Tools

QUANTIZERS = ("snpe-dlc-quant", "snpe-dlc-quantize", "qairt-quantizer")
_PER_CHANNEL = "--use_per_channel_quantization"
_PREPARE = "snpe-dlc-graph-prepare"


def quantize(context: HostContext) -> Made:
    """In the first generation, it makes the cache as well."""
    params, signature = context.params, context.values["signature"]
    tools, packages = _tools(context)
    if widths := [each for each in params["args"] if re.match(r"--(weights_|act_|)bitwidth", each)]:
        raise InputError(
            f"quantize_args: the variant's `precision` sets the widths, and names them; remove {widths[0]}"
        )
    source, target = _files(context)
    record = json.loads((context.folder / source).with_name(RECORD).read_bytes())
    preferred = ("qairt-quantizer",) if signature["converter"] == "qairt-converter" and not packages else ()
    tool = tools.first_of(*preferred, *QUANTIZERS)
    listed = _input_list(context, signature["inputs"])
    arguments = [
        "--input_dlc",
        source,
        "--input_list",
        str(listed.relative_to(context.folder)),
        "--output_dlc",
        MODEL_FILE,
    ]
    if params["precision"] == "w8a16":
        arguments += [tools.flag(tool, "--act_bitwidth"), "16"]
    # With one scale for each weight tensor, a deep network loses much more. Older DSPs take nothing else.
    suits = params["for_htp"] and _PER_CHANNEL in tools.flags(tool)
    if (suits if params["per_channel"] is None else params["per_channel"]) and _PER_CHANNEL not in params["args"]:
        arguments += [tools.flag(tool, _PER_CHANNEL)]
    if packages:
        arguments += [tools.flag(tool, "--udo_package_path"), ",".join(packages)]
    if cache := params["cache"]:
        arguments += [tools.flag(tool, f"--enable_{cache['unit']}"), *_chip_flags(tools, tool, cache)]
        tools.check(tool, params["prepare_args"], "prepare_args")
        arguments += params["prepare_args"]
        if len(signature["outputs"]) > 1:
            listed.write_text(output_line(list(record["output_layers"].values())) + listed.read_text())
    tools.check(tool, params["args"], "quantize_args")
    tools.run(tool, [*arguments, *params["args"]], target)
    dlc = read_dlc(tools, MODEL_FILE)
    if dlc.precision != params["precision"]:  # it has been seen to leave a model in float, and exit with 0
        raise TaskError(f"{tool} made a DLC in {dlc.precision}, not {params['precision']}; check `quantize_args`")
    write_record(target, dlc, signature)
    notes = ["SNPE's quantizer has no `keep_float`, so that does not apply to it"] * params["keeps_float"]
    return Made({OUT: target.parent}, signature | {"notes": signature["notes"] + notes})


def prepare(context: HostContext) -> Made:
    params, signature = context.params, context.values["signature"]
    tools, packages = _tools(context)
    source, target = _files(context)
    arguments = ["--input_dlc", source, "--output_dlc", MODEL_FILE, *_chip_flags(tools, _PREPARE, params["cache"])]
    # A cache for other outputs than those that a run asks for is thrown away.
    arguments += [tools.flag(_PREPARE, "--set_output_tensors"), ",".join(each["name"] for each in signature["outputs"])]
    if packages:
        arguments += [tools.flag(_PREPARE, "--udo_package_path"), ",".join(packages)]
    tools.check(_PREPARE, params["prepare_args"], "prepare_args")
    if "Successfully created cache" not in tools.run(_PREPARE, [*arguments, *params["prepare_args"]], target):
        raise context.failure(f"{_PREPARE} made no cache; {tools.sdk} may be older than this chip")
    (context.folder / source).with_name(RECORD).rename(target.with_name(RECORD))
    return Made({OUT: target.parent}, signature)


def _tools(context: HostContext) -> tuple[Tools, list[str]]:
    packages, folders = udo.on_host(context)
    return Tools(context, folders), packages


def _files(context: HostContext) -> tuple[str, Path]:
    (target := context.folder / MODEL_FILE).parent.mkdir()
    return str((context.copy("model") / target.name).relative_to(context.folder)), target


def _input_list(context: HostContext, ports: Json) -> Path:
    """Its paths start from the tool's folder, since those of this machine may hold spaces."""
    (folder := context.folder / "raw").mkdir()
    arguments = [str(context.path("samples")), json.dumps(ports), folder.name]
    context.run("writing raw tensors", [*python_module(f"{__package__}.raw"), *arguments], shown="write raw tensors")
    return folder / "list.txt"


def _chip_flags(tools: Tools, tool: str, cache: Json) -> list[str]:
    """Left to itself, the tool prepares for a chip of its own choice."""
    if cache["unit"] == "hta":
        return []
    if cache["soc"]:
        return [tools.flag(tool, "--htp_socs"), cache["soc"]]
    return [tools.flag(tool, "--htp_archs"), f"v{cache['hexagon']}"]
