"""The text of a .param: a line for each layer, with its blobs and its numbered parameters."""

import re
from dataclasses import dataclass

PARAM, BIN = "model/model.param", "model/model.bin"
MAGIC = 7767517

_SHAPE_KEYS = {1: (0,), 2: (1, 0), 3: (2, 1, 0), 4: (2, 11, 1, 0)}  # of an Input, by rank, outermost axis first
_INT8_KEYS = dict.fromkeys(("Convolution", "ConvolutionDepthWise", "InnerProduct", "LSTM", "GRU", "RNN"), 8)
_INT8_KEYS |= dict.fromkeys(("Gemm", "MultiHeadAttention", "SDPA"), 18)
_WEIGHTS_ONLY = 400  # from here on, that parameter means packed weights and float arithmetic
_ARRAY = -23300  # an array's key is this less its own, and its first item is its length


@dataclass
class Layer:
    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    params: dict[int, str]

    def number(self, key: int, default: int = 0) -> int:
        return int(float(self.params.get(key, default)))

    def array(self, key: int) -> list[str]:
        return self.params[key].split(",") if key in self.params else self.params.get(_ARRAY - key, "").split(",")[1:]

    @property
    def is_int8(self) -> bool:
        return self.type in _INT8_KEYS and 0 < self.number(_INT8_KEYS[self.type]) < _WEIGHTS_ONLY

    def mark_int8(self, term: int) -> None:
        self.params[_INT8_KEYS[self.type]] = str(term)

    @property
    def shape(self) -> list[int] | None:
        """What an Input says of its blob, which has no batch axis."""
        stated = {key for key in _SHAPE_KEYS[4] if self.number(key)}
        sizes = [self.number(key) for key in _SHAPE_KEYS.get(len(stated), ())]
        return sizes if sizes and min(sizes) > 0 else None

    def state_shape(self, shape: list[int]) -> None:
        self.params |= dict(sorted(zip(_SHAPE_KEYS[len(shape)], map(str, shape), strict=True)))


def parse_layers(text: str) -> list[Layer]:
    """Raises ValueError, with the reason. ncnn itself writes past its arrays where the counts are wrong."""
    lines = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) < 2 or len(counts := lines[1][1]) != 2 or not all(map(str.isdecimal, counts)):
        raise ValueError("its second line does not count its layers and blobs")
    if len(lines) - 2 != int(counts[0]):
        raise ValueError(f"it promises {counts[0]} layers, and has {len(lines) - 2}")
    layers, blobs = [], set[str]()
    for number, fields in lines[2:]:
        try:
            layers.append(layer := _layer(fields))
        except ValueError:
            raise ValueError(f"line {number} is not a whole layer") from None
        if missing := [name for name in layer.inputs if name not in blobs]:
            raise ValueError(f"line {number} reads {missing[0]}, which no layer before it writes")
        blobs.update(layer.outputs)
    if (written := sum(len(layer.outputs) for layer in layers)) > int(counts[1]):
        raise ValueError(f"it promises {counts[1]} blobs, and has {written}")
    return layers


def _layer(fields: list[str]) -> Layer:
    kind, name, reads, writes, *rest = fields
    middle, end = int(reads), int(reads) + int(writes)
    pairs = re.findall(r'(-?\d+)=("[^"]*"|\S+)', tail := " ".join(rest[end:]))
    if not 0 <= middle <= end <= len(rest) or " ".join(map("=".join, pairs)) != tail:
        raise ValueError
    params = {int(key): value for key, value in pairs}
    if any(key <= _ARRAY and int(value.split(",")[0]) != value.count(",") for key, value in params.items()):
        raise ValueError
    return Layer(kind, name, rest[:middle], rest[middle:end], params)


def format_layers(layers: list[Layer]) -> str:
    lines = [str(MAGIC), f"{len(layers)} {sum(len(layer.outputs) for layer in layers)}"]
    for layer in layers:
        fields = [*layer.inputs, *layer.outputs, *(f"{key}={value}" for key, value in layer.params.items())]
        lines.append(f"{layer.type:24} {layer.name:24} {len(layer.inputs)} {len(layer.outputs)} {' '.join(fields)}")
    return "\n".join(lines) + "\n"
