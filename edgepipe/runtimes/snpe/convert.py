"""ONNX to a float DLC."""

from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.measure.ports import SIDES
from edgepipe.runtimes.snpe.dlc import read_dlc, write_record
from edgepipe.runtimes.snpe.layouts import looks_alike, signature_of
from edgepipe.runtimes.snpe.messages import warnings_in
from edgepipe.runtimes.snpe.tasks import MODEL_FILE
from edgepipe.runtimes.snpe.tools import Tools, flags_of
from edgepipe.runtimes.snpe.udo import CONFIGS

QAIRT, CLASSIC = CONVERTERS = "qairt-converter", "snpe-onnx-to-dlc"
_OUTPUT_FLAGS = ("--out_tensor_node", "--out_node", "--out_name")
_LAYOUT_FLAGS = {"--preserve_io", "--input_layout", "--custom_io", "--desired_input_layout", "--desired_output_layout"}
_SHOWN_WARNINGS = 5


def convert(context: HostContext) -> Made:
    tools, params, source = Tools(context), context.params, context.values["source"]
    own = params["args"]
    configs = [
        str(context.copy(name).relative_to(context.folder)) for name in context.inputs if name.startswith(CONFIGS)
    ]
    arguments = ["--udo_config_paths", *configs] if configs else []
    tool = params["converter"] or _choose(tools, flags_of([*own, *arguments]))
    tools.check(tool, own, "convert.args")
    tools.check(tool, arguments, "converter")
    # Unnamed, an output that other layers read too would be lost.
    if (flag := next(filter(tools.flags(tool).__contains__, _OUTPUT_FLAGS), None)) and flag not in flags_of(own):
        arguments += [part for port in source["outputs"] for part in (flag, port["name"])]
    moves_channels = tool == CLASSIC or bool(flags_of(own) & _LAYOUT_FLAGS)
    stated = params["channels_last"]
    alike = [port for side in SIDES for port in source[side] if looks_alike(port["shape"])]
    kept = [port for port in alike if not stated.get(port["stands_for"])]
    if kept and tool == CLASSIC and "--preserve_io" in tools.flags(tool) and not flags_of(own) & _LAYOUT_FLAGS:
        arguments += ["--preserve_io", "layout", *(port["name"] for port in kept)]
        stated = stated | {port["stands_for"]: False for port in kept}
    (target := context.folder / MODEL_FILE).parent.mkdir()
    network = (context.copy("model") / "model.onnx").relative_to(context.folder)
    output = tools.run(tool, ["--input_network", str(network), "--output_path", MODEL_FILE, *arguments, *own], target)
    dlc = read_dlc(tools, MODEL_FILE)
    signature = signature_of(dlc, source, stated, moves_channels)
    write_record(target, dlc, signature)
    warnings = warnings_in(output)
    if len(warnings) > _SHOWN_WARNINGS:
        warnings[_SHOWN_WARNINGS:] = [f"{len(warnings) - _SHOWN_WARNINGS} more of the kind"]
    signature["notes"] += [f"{tool} warns: {each}" for each in warnings]
    return Made({OUT: target.parent}, signature | {"converter": tool})


def _choose(tools: Tools, flags: set[str]) -> str:
    fitting = (each for each in CONVERTERS if tools.has(each) and flags <= tools.flags(each))
    return next(fitting, None) or tools.first_of(*CONVERTERS)
