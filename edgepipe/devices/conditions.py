"""A device's temperature and clocks. What it does not tell is None, which never means cool."""

import re
from dataclasses import dataclass

from edgepipe.devices.readings import Ask, Readings

_THERMAL, _CPUS = "/sys/class/thermal", "/sys/devices/system/cpu"
# Other zones measure the battery or the case, and some hold a limit instead of a temperature.
_PROCESSOR_ZONE = re.compile(r"^(?!.*trip).*(cpu|gpu|soc.thermal|pkg|package|core|big|little|tsens)", re.IGNORECASE)
_SLOWS_DOWN = re.compile(r"cpufreq|devfreq|gpu|processor", re.IGNORECASE)  # a fan is a cooling device too
_PI_LIMITED = 0b1110  # clock capped, throttled, or at the soft temperature limit


@dataclass(frozen=True)
class Conditions:
    temperature_c: float | None
    clocks_mhz: list[int]
    clock_limits_mhz: list[int]
    throttled: bool | None


def read_conditions(ask: Ask) -> Conditions:
    readings = Readings(ask, "conditions")

    def of_type(folder: str, file: str, wanted: re.Pattern[str]) -> list[int]:
        found = readings.numbers(f"{_THERMAL}/{folder}*/{file}")
        return [
            value for each, value in found.items() if wanted.search(readings.text(f"{_THERMAL}/{folder}{each}/type"))
        ]

    def megahertz(file: str) -> list[int]:
        return [value // 1000 for _, value in sorted(readings.numbers(f"{_CPUS}/cpu*/cpufreq/{file}").items())]

    degrees = [value / 1000 if value > 1000 else value for value in of_type("thermal_zone", "temp", _PROCESSOR_ZONE)]
    current = readings.text("thermalservice").partition("Current temperatures from HAL")[2]
    degrees += map(float, re.findall(r"mValue=(\d+\.\d+), mType=[01],", current))  # the CPU and the GPU
    signs = of_type("cooling_device", "cur_state", _SLOWS_DOWN)
    signs += map(int, readings.find("thermalservice", r"^Thermal Status: (\d+)"))
    pi_flags = readings.find("pi_flags", r"^(?:0x)?([0-9a-f]+)$")
    signs += [int(flags, 16) & _PI_LIMITED for flags in pi_flags]
    return Conditions(
        temperature_c=max((each for each in degrees if 0 < each < 150), default=None),
        clocks_mhz=megahertz("scaling_cur_freq"),
        clock_limits_mhz=megahertz("scaling_max_freq"),
        throttled=any(sign > 0 for sign in signs) if signs else None,
    )


def was_throttled(before: Conditions, after: Conditions) -> bool:
    lowered = any(now < then for then, now in zip(before.clock_limits_mhz, after.clock_limits_mhz, strict=False))
    return bool(before.throttled or after.throttled or lowered)
