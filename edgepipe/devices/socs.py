"""Qualcomm's chips, by each name that a device or a user may give one."""

import dataclasses
from dataclasses import dataclass

from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result


@dataclass(frozen=True)
class Soc:
    name: str
    hexagon: int  # the version of its DSP
    qnn_model: int | None = None  # QNN's `soc_model`
    has_hta: bool = False
    other_names: tuple[str, ...] = ()  # parts with the same DSP, and its codename
    ids: tuple[int, ...] = ()  # the kernel's soc_id

    @property
    def has_htp(self) -> bool:
        return self.hexagon >= 68


SOCS = (
    Soc("SDM660", 60, ids=(317,)),
    Soc("SDM845", 65, ids=(321,)),
    Soc("SM8150", 66, has_hta=True, other_names=("msmnile",), ids=(339,)),
    Soc("SM8250", 66, 21, has_hta=True, other_names=("QRB5165", "kona"), ids=(356, 455)),
    Soc("SM8350", 68, 30, other_names=("lahaina",), ids=(415, 439)),
    Soc("SM7325", 68, 35, other_names=("QCM6490", "QCS6490", "yupik"), ids=(475, 497, 498)),
    Soc("SM8450", 69, 36, other_names=("taro",), ids=(457, 482)),
    Soc("SM8475", 69, 42, other_names=("cape",), ids=(530,)),
    Soc("SM8550", 73, 43, other_names=("kalama",), ids=(519, 536)),
    Soc("SM8650", 75, 57, other_names=("pineapple",), ids=(557, 577)),
    Soc("SM8750", 79, 69, other_names=("sun",), ids=(618, 639)),
    Soc("SM8850", 81, 87, other_names=("canoe",)),
)


def find_soc(name: str | None) -> Soc | None:
    """A suffix such as -AB names a speed grade."""
    wanted = (name or "").partition("-")[0].strip().lower()
    return next((soc for soc in SOCS if wanted in map(str.lower, (soc.name, *soc.other_names))), None)


def same_soc(one: str, other: str) -> bool:
    return (find_soc(one) or one.lower()) == (find_soc(other) or other.lower())


def name_soc(part: str | None, soc_id: str | None, family: str | None) -> str | None:
    """From what a device says. Chips with different DSPs share a codename, so that has the last word."""
    by_id = next((soc.name for soc in SOCS if str(soc_id) in map(str, soc.ids)), None)
    if find_soc(part) or not (by_id or family):
        return part
    if by_id or part:
        return by_id or part
    is_other_chip = soc_id and find_soc(family) and str(family).isalpha()
    return f"{family} (soc_id {soc_id})" if is_other_chip else family


def identify(probe: Probe) -> Result:
    """The value has the chip's `name` as it was stated or found, and its row as `soc`, if the table has it."""
    name = probe.params["stated"] or probe.values.get("platform", {}).get("soc")
    soc = find_soc(name)
    return Result(value={"name": name, "soc": soc and dataclasses.asdict(soc)})
