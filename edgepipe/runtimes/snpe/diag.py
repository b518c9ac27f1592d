"""Reads what snpe-diagview prints. Its headings change between releases, and the shapes of its lines do not."""

import re
from dataclasses import dataclass

from edgepipe.engine.task import Json
from edgepipe.errors import some_of

_UNITS = {"CPU": "cpu", "GPU": "gpu", "DSP": "dsp", "HTP": "dsp", "AIP": "aip", "HTA": "aip"}
_LAYER = re.compile(r"^\s*(\d+): (?:(.*) : )?(\d+) ?(\w*) *: ([A-Za-z]\w*)\s*$", re.MULTILINE)
_SUBNET = re.compile(r"^\s*(?:(\w+) Subnet \d+|Subnet \d+ \((\w+)\)) ?: \d", re.MULTILINE)


@dataclass(frozen=True)
class Diagnosis:
    total_us: int | None  # the mean over the process's runs
    layers: list[Json]
    subnets: list[str]  # their backends

    @property
    def backends(self) -> set[str]:
        return {*self.subnets, *(layer["backend"] for layer in self.layers)}


def parse_diagnosis(text: str) -> Diagnosis:
    total = re.search(r"Total Inference Time: (0*[1-9]\d*) us", text)  # 0 is how it shows a missing time
    layers = [
        {"name": name.removesuffix(" (cycles)") or number, "time": int(spent), "unit": unit, "backend": _backend(place)}
        for number, name, spent, unit, place in _LAYER.findall(text)
    ]
    subnets = [_backend(before or after) for before, after in _SUBNET.findall(text)]
    return Diagnosis(int(total[1]) if total else None, layers, subnets)


def _backend(place: str) -> str:
    return _UNITS.get(place.upper().partition("_")[0], place.lower())


def misplaced(diagnosis: Diagnosis, backend: str) -> str | None:
    """What shows that the work was not done by this backend. The AIP is the HTA together with the DSP."""
    allowed = {backend, "dsp"} if backend == "aip" else {backend}
    found = diagnosis.backends
    if found and backend not in found:
        return f"SNPE ran on {' and '.join(sorted(found))}, not {backend}"
    if others := found - allowed:
        strays = [layer["name"] for layer in diagnosis.layers if layer["backend"] in others]
        return (
            f"SNPE ran {some_of(strays, 4) or 'a part of the model'} on {' and '.join(sorted(others))}, not {backend}"
        )
    return None
