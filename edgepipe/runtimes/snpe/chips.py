"""What SNPE can do with a chip's DSP."""

from dataclasses import dataclass

from edgepipe.devices.facts import Facts
from edgepipe.devices.socs import Soc, find_soc
from edgepipe.engine.task import Json
from edgepipe.errors import UnavailableError

ON_HEXAGON = ("dsp", "aip")
_FIRST_WITH_FP16 = 69


@dataclass(frozen=True)
class Chip:
    soc: Soc
    is_listed: bool  # else only its Hexagon version is known, from the options


def chip_of(identified: Json, hexagon: int | None) -> Chip:
    """From the value of devices/socs.py's task, and the option."""
    soc = find_soc(identified["name"])
    if hexagon and not (soc and soc.hexagon == hexagon):
        return Chip(Soc(f"Hexagon v{hexagon}", hexagon, has_hta=hexagon == 66), is_listed=False)
    if soc is None:
        state = "its DSP's version, as in `options: {hexagon: 73}`"
        raise UnavailableError(
            f"edgepipe does not know the SoC {identified['name']}. If it is a Snapdragon, state {state}"
            if identified["name"]
            else f"the device's SoC is unknown. If it is a Snapdragon, state its `target.soc`, or {state}"
        )
    return Chip(soc, is_listed=True)


def soc_lacks(backend: str, precision: str, soc: Soc) -> str | None:
    if backend == "aip" and not soc.has_hta:
        return f"{soc.name} has no HTA, which aip needs; use dsp"
    if backend == "dsp" and precision == "w8a16" and not soc.has_htp:
        return f"the DSP of {soc.name} is older than the HTP, which w8a16 needs; use int8"
    if backend == "dsp" and precision == "fp16" and soc.hexagon < _FIRST_WITH_FP16:
        return f"the DSP of {soc.name} has no fp16; use int8"
    return None


def hardware_lacks(backend: str, precision: str, facts: Facts) -> str | None:
    if soc := find_soc(facts.soc):
        return soc_lacks(backend, precision, soc)
    if backend != "cpu" and facts.arch.startswith("x86") and not facts.soc:
        return f"SNPE's {backend} backend needs a Snapdragon"
    return None
