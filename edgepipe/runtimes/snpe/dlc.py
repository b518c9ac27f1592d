"""What is in a DLC, by the table that snpe-dlc-info prints. The format itself is closed."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from edgepipe.engine.task import Json
from edgepipe.errors import InputError
from edgepipe.runtimes.snpe.tools import Tools

RECORD = "model.json"  # beside it
_TENSOR = re.compile(r"(.+?) \(data type: (\w+)(?:; tensor dimension: \[([\d, ]*)\])?(?:; tensor type: (\w+))?")


@dataclass
class Tensor:
    name: str
    layer: str | None = None  # that writes it
    shape: list[int] = field(default_factory=list)
    bits: int | None = None  # None where it is not quantized
    role: str | None = None  # APP_WRITE for an input, and APP_READ for an output


@dataclass
class Layer:
    name: str
    kind: str
    reads: list[Tensor] = field(default_factory=list)
    writes: list[Tensor] = field(default_factory=list)
    share: float = 0  # of the multiply-accumulates, in percent


@dataclass
class Dlc:
    layers: list[Layer]
    inputs: list[Tensor]
    converter: str  # its command line

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {each.name: each for each in (*self.inputs, *(one for layer in self.layers for one in layer.writes))}

    @property
    def outputs(self) -> list[Tensor]:
        written = [each for layer in self.layers for each in layer.writes]
        read = {each.name for layer in self.layers for each in layer.reads}
        return [each for each in written if each.role == "APP_READ"] or [
            each for each in written if each.name not in read
        ]

    @property
    def precision(self) -> str:
        bits = [each.bits for each in self.tensors.values() if each.bits]
        return "fp32" if not bits else "w8a16" if 2 * bits.count(16) > len(bits) else "int8"

    @property
    def quantized_share(self) -> float | None:
        total = sum(layer.share for layer in self.layers)
        quantized = sum(layer.share for layer in self.layers if any(each.bits for each in layer.writes))
        return quantized / total if total else None


def read_dlc(tools: Tools, path: str) -> Dlc:
    dlc = parse_info(tools.run("snpe-dlc-info", ["--input_dlc", path]))
    if not (dlc.inputs and dlc.outputs):
        raise tools.failure(f"edgepipe finds no inputs or outputs in what snpe-dlc-info of {tools.sdk} prints")
    return dlc


def parse_info(text: str) -> Dlc:
    layers: list[Layer] = []
    inputs: dict[str, Tensor] = {}
    header: list[str] = []
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.strip().split("|")[1:-1]]
        if not cells:
            header = header if set(line.strip()) == {"-"} else []
        elif not header or cells[0] in ("Input Name", "Output Name", "Unconsumed Tensor Name"):
            header = cells
        elif header[0] == "Id" and len(cells) >= len(header):
            _add_row(layers, dict(zip(header, cells, strict=False)))
        elif header[0] == "Input Name":
            inputs[cells[0]] = Tensor(cells[0], None, _numbers(cells[1]), _bits(cells[2]))
    for layer in layers:
        if layer.kind == "data":  # how the first generation shows an input
            layer.reads = []
            inputs |= {each.name: each for each in layer.writes}
        inputs |= {each.name: each for each in layer.reads if each.role == "APP_WRITE" and each.shape}
    converter = re.search(r"^Converter command: (.*)", text, re.MULTILINE)
    return Dlc(layers, list(inputs.values()), converter[1] if converter else "")


def _add_row(layers: list[Layer], row: dict[str, str]) -> None:
    """A layer goes on in rows with no id."""
    if row["Id"]:
        layers.append(Layer(row["Name"], row["Type"]))
    layer, parameter = layers[-1], row["Parameters"]
    layer.reads += [_tensor(row["Inputs"])] if row["Inputs"] else []
    if row["Outputs"]:
        layer.writes.append(written := _tensor(row["Outputs"]))
        written.layer, written.shape = layer.name, written.shape or _numbers(row["Out Dims"])
    if share := re.match(r"MACs per inference: \S+ \(([\d.e+-]+)%\)", parameter):
        layer.share = float(share[1])
    if parameter.startswith("output encoding"):  # the first generation shows no types
        bits = re.search(r"bitwidth:? (\d+)", parameter)
        for each in layer.writes:
            each.bits = int(bits[1]) if bits else 8


def _tensor(cell: str) -> Tensor:
    found = _TENSOR.match(cell)
    return Tensor(found[1], None, _numbers(found[3] or ""), _bits(found[2]), found[4]) if found else Tensor(cell)


def _numbers(text: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", text)]


def _bits(kind: str) -> int | None:
    found = re.fullmatch(r"[us]Fxp_(\d+)", kind)
    return int(found[1]) if found else None


def port_of(tensor: Tensor) -> Json:
    """snpe-net-run reads and writes float32 files, whatever the DLC's own types are."""
    return {"name": tensor.name, "dtype": "float32", "shape": tensor.shape}


def write_record(model: Path, dlc: Dlc, signature: Json) -> None:
    """Whoever feeds the DLC needs its layout, and cannot see it in a raw file."""
    record = {side: signature[side] for side in ("inputs", "outputs")}
    layers = {port["name"]: dlc.tensors[port["name"]].layer for port in signature["outputs"]}
    record |= {"output_layers": layers, "quantized_share": dlc.quantized_share}
    model.with_name(RECORD).write_text(json.dumps(record, indent=1) + "\n")


def count_macs(trace: Path, model: Path) -> tuple[float, float] | None:
    share = json.loads(model.with_name(RECORD).read_bytes())["quantized_share"]
    return None if share is None else (share, 1)


def output_line(layers: list[str]) -> str:
    """The first line of an input list, for tools with no flag that names outputs. They give the last layer's."""
    names = list(dict.fromkeys(layers))
    if spaced := [name for name in names if name.split() != [name]]:
        raise InputError(f'SNPE cannot be asked for the layer "{spaced[0]}"; export the model with no space in it')
    return f"#{' '.join(names)}\n"
