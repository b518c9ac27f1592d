"""The stand-in's tools for the host. Its DLC is a line of JSON, the same in words for C++, and then an ONNX model."""

import argparse
import json
import math
import os
import sys
from pathlib import Path

HEXAGONS = {"sm8350": 68, "sm7325": 68, "sm8450": 69, "sm8550": 73, "sm8650": 75}
LACKED, NOT_ON_GPU = "Selu", "Softsign"


def fail(code, message):
    """With status 0, which proves nothing."""
    print(f"error_code={code}; error_message={message}; error_component=Stand-in; line_no=1; thread_id=1")
    sys.exit(0)


def parse(required, optional=None):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in required:
        parser.add_argument(flag, required=True)
    for flag, settings in (optional or {}).items():
        parser.add_argument(flag, **settings)
    return parser.parse_args()


def load(path, version):
    magic, _, rest = Path(path).read_bytes().partition(b"\n")
    if not magic.startswith(b"DLC "):
        fail(311, "Dlc container is bad. Incomplete DLC is missing mandatory record: model")
    if magic != f"DLC {version[0]}".encode():
        fail(312, "Dlc container has another format version")
    return json.loads(rest.partition(b"\n")[0]), rest.partition(b"\nend\n")[2]


def save(path, version, facts, model):
    lines = [f"DLC {version[0]}", json.dumps(facts), f"bits {facts['bits']}"]
    lines += [f"input {name} {len(shape)} {' '.join(map(str, shape))}" for name, shape in facts["inputs"].items()]
    lines += [f"output {name} {layer}" for name, layer in facts["outputs"].items()]
    lines += [f"layer {layer['name']} {layer['kind']}" for layer in facts["layers"]]
    lines += [f"{key} {facts[key]}" for key in ("udo", "htp", "htp_outputs", "hta", "per_channel") if facts.get(key)]
    Path(path).write_bytes("\n".join([*lines, "end\n"]).encode() + model)


def convert(tool, version):
    classic, many = tool == "snpe-onnx-to-dlc", {"nargs": "+", "default": []}
    optional = {"--out_node" if classic else "--out_tensor_node": {"action": "append", "dest": "outputs"}}
    optional |= {"--udo_config_paths": many} if classic else {}
    optional |= {"--preserve_io": many} if classic and version.startswith("2.25") else {}
    args = parse(["--input_network", "--output_path"], optional)
    import onnx
    from onnx import helper

    model = onnx.shape_inference.infer_shapes(onnx.load(args.input_network))
    graph, configs = model.graph, getattr(args, "udo_config_paths", [])
    udo = next((json.loads(Path(each).read_text())["UdoPackage_0"]["UDO_PACKAGE_NAME"] for each in configs), None)
    for node in graph.node:
        if node.op_type == LACKED and not udo:
            sys.exit(f"ERROR - Node {node.name}: 'No translation registered for op type onnx_selu.'")
        if node.op_type == NOT_ON_GPU:
            message = f"Layer is not supported. Layer {node.name} of type {node.op_type} not supported by GPU runtime"
            print(f"{__file__}:1: RuntimeWarning: info_code=1000; message={message}; component=Model Validation")
    values = (*graph.input, *graph.value_info, *graph.output)
    shapes = {each.name: [size.dim_value for size in each.type.tensor_type.shape.dim] for each in values}
    weights = {each.name: list(each.dims) for each in graph.initializer}
    layers = []
    for node in graph.node:
        weight = weights.get([*node.input, ""][1], [0]) if node.op_type in ("Conv", "Gemm", "MatMul") else [0]
        macs = math.prod(weight) * (math.prod(shapes[node.output[0]][2:]) if node.op_type == "Conv" else 1)
        reads = [name for name in node.input if name in shapes]
        layers.append({"name": node.name, "kind": node.op_type, "in": reads, "out": list(node.output), "macs": macs})
    read = {name for layer in layers for name in layer["in"]}
    wanted = args.outputs or [each.name for each in graph.output if each.name not in read]
    # The file takes and gives float32, and the classic converter's images have their channels last.
    for value, is_input in [*((each, True) for each in graph.input), *((each, False) for each in graph.output)]:
        name, inner, tensor = value.name, f"{value.name}#", value.type.tensor_type
        moved = classic and len(shapes[name]) == 4 and name not in getattr(args, "preserve_io", [])
        for side in (side for node in graph.node for side in (node.input, node.output)):
            side[:] = [inner if each == name else each for each in side]
        order = {"perm": [0, 3, 1, 2] if is_input else [0, 2, 3, 1]} if moved else {}
        source, target = (name, inner) if is_input else (inner, name)
        edge = [
            helper.make_node("Transpose" if moved else "Identity", [source], [f"{inner}#"], **order),
            helper.make_node("Cast", [f"{inner}#"], [target], to=tensor.elem_type if is_input else 1),
        ]
        nodes = [*edge, *graph.node] if is_input else [*graph.node, *edge]
        del graph.node[:]
        graph.node.extend(nodes)
        shapes[name] = [shapes[name][axis] for axis in (0, 2, 3, 1)] if moved else shapes[name]
        value.CopyFrom(helper.make_tensor_value_info(name, 1, shapes[name]))
    del graph.value_info[:]
    facts = {
        "inputs": {each.name: shapes[each.name] for each in graph.input},
        "outputs": {name: layer["name"] for layer in layers for name in layer["out"] if name in wanted},
        "command": " ".join([tool, *sys.argv[1:]]),
    }
    save(
        args.output_path,
        version,
        facts | {"layers": layers, "shapes": shapes, "bits": 0, "udo": udo},
        model.SerializeToString(),
    )
    print("INFO - INFO_CONVERSION_SUCCESS: Conversion completed successfully")


def need_udo(facts, args):
    folders = os.environ["LD_LIBRARY_PATH"].split(":")
    if facts["udo"] and not (
        Path(args.udo_package_path or "").is_file()
        and any(Path(each, f"libUdo{facts['udo']}ImplCpu.so").exists() for each in folders)
    ):
        fail(1000, f"libUdo{facts['udo']}Reg.so: cannot open shared object file")


def quantize(tool, version):
    switch = {"action": "store_true"}
    optional = {"--act_bitwidth": {"type": int, "default": 8}, "--udo_package_path": {}}
    if version.startswith("1."):
        optional |= {"--enable_htp": switch, "--enable_hta": switch, "--htp_socs": {"default": "sm8350"}}
    else:
        optional |= {"--use_per_channel_quantization": switch, "--float_fallback": switch}
    args = parse(["--input_dlc", "--input_list", "--output_dlc"], optional)
    facts, model = load(args.input_dlc, version)
    need_udo(facts, args)
    if getattr(args, "float_fallback", False):
        return save(args.output_dlc, version, facts, model)
    lines = Path(args.input_list).read_text().splitlines()
    layers = lines.pop(0)[1:].split() if lines[0].startswith("#") else [facts["layers"][-1]["name"]]
    import numpy as np
    import onnx
    from onnxruntime import quantization as ort

    def sample(line):
        files = dict(entry.split(":=") for entry in line.split(" "))
        return {name: np.fromfile(files[name], np.float32).reshape(shape) for name, shape in facts["inputs"].items()}

    class Reader(ort.CalibrationDataReader):
        samples = map(sample, lines)

        def get_next(self):
            return next(self.samples, None)

    wide, per_channel = args.act_bitwidth == 16, getattr(args, "use_per_channel_quantization", False)
    ort.quantize_static(
        onnx.load_from_string(model),
        args.output_dlc,
        Reader(),
        per_channel=per_channel,
        activation_type=ort.QuantType.QUInt16 if wide else ort.QuantType.QUInt8,
        weight_type=ort.QuantType.QInt8 if per_channel else ort.QuantType.QUInt8,
        extra_options={"UseQDQContribOps": wide},
    )
    facts |= {
        "bits": args.act_bitwidth,
        "per_channel": int(per_channel),
        "hta": int(getattr(args, "enable_hta", False)),
    }
    if getattr(args, "enable_htp", False):
        outputs = [name for name, layer in facts["outputs"].items() if layer in layers]
        facts |= {"htp": HEXAGONS[args.htp_socs], "htp_outputs": ",".join(sorted(outputs))}
    return save(args.output_dlc, version, facts, Path(args.output_dlc).read_bytes())


def prepare(tool, version):
    optional = {flag: {} for flag in ("--htp_socs", "--htp_archs", "--set_output_tensors", "--udo_package_path")}
    args = parse(["--input_dlc", "--output_dlc"], optional)
    facts, model = load(args.input_dlc, version)
    need_udo(facts, args)
    if args.htp_socs and args.htp_archs:
        sys.exit("--htp_socs and --htp_archs exclude each other")
    hexagon = int(args.htp_archs[1:]) if args.htp_archs else HEXAGONS[args.htp_socs or "sm8650"]
    outputs = (args.set_output_tensors or facts["layers"][-1]["out"][0]).split(",")
    save(args.output_dlc, version, facts | {"htp": hexagon, "htp_outputs": ",".join(sorted(outputs))}, model)
    print(f"[INFO] SNPE HTP Offline Prepare: Successfully created cache for {args.htp_socs or args.htp_archs}")


def print_table(rows):
    rule = "-" * 80
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    print(rule, lines[0], rule, *lines[1:], rule, "", sep="\n")


def info(tool, version):
    args = parse(["--input_dlc"])
    facts, _ = load(args.input_dlc, version)
    old, shapes, bits = version.startswith("1."), facts["shapes"], facts["bits"]
    kind = f"uFxp_{bits}" if bits else "Float_32"

    def cell(name):
        role = "APP_WRITE" if name in facts["inputs"] else "APP_READ" if name in facts["outputs"] else "NATIVE"
        return name if old else f"{name} (data type: {kind}; tensor dimension: {shapes[name]}; tensor type: {role})"

    data = [{"name": name, "kind": "data", "in": [name], "out": [name], "macs": 0} for name in facts["inputs"]]
    total = sum(layer["macs"] for layer in facts["layers"])
    rows = [["Id", "Name", "Type", "Inputs", "Outputs", "Out Dims", "Runtimes", "Parameters"]]
    for number, layer in enumerate(data * old + facts["layers"]):
        notes = [f"output encoding: min -1, max 1, delta 0.01, offset -128 bitwidth {bits}"] * bool(old and bits)
        notes += [f"MACs per inference: {layer['macs']} ({100 * layer['macs'] / total:.3g}%)"] if layer["macs"] else []
        dims = ["x".join(map(str, shapes[name])) for name in layer["out"]]
        columns = [[number], [layer["name"]], [layer["kind"]], [*map(cell, layer["in"])], [*map(cell, layer["out"])]]
        columns += [dims, ["A D G C"], notes]
        rows += [[[*column[row:], ""][0] for column in columns] for row in range(max(map(len, columns)))]
    print(f"DLC info for: {os.path.abspath(args.input_dlc)}")
    print_table(rows)
    if not old:
        inputs = [[name, ",".join(map(str, shape)), kind] for name, shape in facts["inputs"].items()]
        print_table([["Input Name", "Dimensions", "Type"], *inputs])
    print(f"Converter command: {facts['command']}")


def diagview(tool, version):
    """The stand-in's log has the mean time, the unit that ran, and the layers if it is a detailed one."""
    total, unit, *layers = Path(parse(["--input_log"]).input_log).read_text().split()
    new = version.startswith("2.25")
    print("SNPE Execute Statistics (Averaged):" if new else "Average SNPE Statistics:")
    print(f"Total Inference Time: {total} us\n")
    print("Per-Layer Execution Times: " if new else "Layer Times: ")
    for number, name in enumerate(layers):
        spent = f"{int(total) // len(layers)} {'cycles' if unit == 'DSP' else 'us'}"
        print(f"    {number}: {name} : {spent} : {unit}" if new else f"{number}: {spent} : {unit}")


def main(version):
    tool, root = Path(sys.argv[0]).name, Path(sys.argv[0]).parents[2]
    if (
        os.environ.get("SNPE_ROOT") != str(root)
        or f"{root}/lib/x86_64-linux-clang" not in os.environ["LD_LIBRARY_PATH"]
    ):
        sys.exit("ImportError: the SDK's environment is not set up")
    by_word = {"to-dlc": convert, "converter": convert, "quant": quantize, "prepare": prepare, "info": info}
    next((job for word, job in by_word.items() if word in tool), diagview)(tool, version)
