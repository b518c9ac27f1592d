"""What SNPE's tools print when something is wrong, and what to do about it."""

import re

from edgepipe.devices.remedies import remedy_for

_ANOTHER = "Use another backend, cut the model before it with `model.outputs`, or supply it in `udo_packages`."
_UNAVAILABLE = (
    "This backend does not start on the device. `edgepipe doctor` tests it; the usual causes are a wrong "
    "`target.soc` or `hexagon`, the other `process_domain`, and for the GPU a missing OpenCL."
)
_FELL_BACK = r"[Ff]all(?:ing)? ?back to CPU|runtime is not available on this platform"
_REMEDIES = {
    r"error_code=1002;.*No backend could validate Op=(\S+)": f"This backend cannot run the layer {{}}. {_ANOTHER}",
    r"error_code=7005;.*failed for layer: ([^;\s]+)": f"This backend refuses the layer {{}} as it is. {_ANOTHER}",
    r"error_code=(?:1000|1002|7005);": f"This backend cannot run a layer. {_ANOTHER}",
    r"error_code=31[01];": "The DLC is damaged or cut short: convert or download it again.",
    r"error_code=312;": "Another release made the DLC: convert it with this SDK, or name that release in `sdks`.",
    rf"error_code=500;|{_FELL_BACK}": _UNAVAILABLE,
    r"use testsig": (
        "The DSP refused an unsigned library, or found none. Check `target.soc`; for the signed `process_domain`, "
        "the device needs a test signature from the Hexagon SDK."
    ),
    r"(libUdo\S+\.so): cannot open": "{} is missing: build the package in `udo_packages` for this processor.",
    r"libc\+\+(?:abi)?\.so\.1: cannot open": "SNPE's tools need LLVM's C++ library: `apt install libc++1`.",
    r"ModuleNotFoundError|ImportError|Python version mismatch|onnx\S*SchemaError": (
        "This Python does not suit the SDK. Make an environment with the version and the packages, onnx among them, "
        "that its setup guide lists, and name that in SNPE_PYTHON or `sdks: {{snpe: {{source: …, python: …}}}}`."
    ),
    r"No translation registered for op type (\w+)": (
        "The converter lacks the operator {}. Cut the model before it with `model.outputs`, or add `udo_configs`."
    ),
}


def has_failed(output: str) -> bool:
    """The exit status may be 0 all the same. A converter's warnings have codes too."""
    return bool(re.search(r"(?<!Warning: )error_code=[1-9]", output))


def fell_back(output: str) -> bool:
    return bool(re.search(_FELL_BACK, output))


def explain(output: str) -> str:
    """A remedy to put after a sentence, or nothing."""
    for pattern, remedy in _REMEDIES.items():
        if found := re.search(pattern, output):
            return " " + remedy.format(*found.groups())
    return f" {general}" if (general := remedy_for(output)) else ""


def warnings_in(output: str) -> list[str]:
    """Those of a converter that tell of a layer that it or a backend lacks."""
    found = re.findall(r"Warning: \w+_code=\d+; \w*message=(?:Layer is not supported\. )?([^;\n]+)", output)
    found += re.findall(r"- WARNING - (?:WARNING_\w+: )?(.*(?:[Nn]ot supported|[Uu]nsupported).*)", output)
    return list(dict.fromkeys(each.strip() for each in found))


def flags_in(usage: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--[A-Za-z][\w-]*", usage))
