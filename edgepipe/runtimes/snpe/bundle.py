"""Chooses the few files of the SDK that a device needs."""

import dataclasses
import fnmatch
import re
from collections.abc import Iterable
from pathlib import Path

from edgepipe.devices.platforms import Platform
from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.engine.tree import Blob, Tree
from edgepipe.errors import InputError, UnavailableError, some_of, unknown
from edgepipe.runtimes.snpe import udo
from edgepipe.runtimes.snpe.chips import ON_HEXAGON, chip_of, soc_lacks
from edgepipe.runtimes.snpe.sdk import HOST, Sdk
from edgepipe.toolchains.choice import VENDOR, bundled
from edgepipe.toolchains.elf import Binary, read_binary, unmet

NET_RUN, VALIDATOR = "snpe-net-run", "snpe-platform-validator"
_LIBRARY = "libSNPE.so"
_ALWAYS = (_LIBRARY, "libc++_shared.so", "libsymphony*.so", "libPlatformValidator*.so")
_FOR_HTA = ("libhta*.so", "libsnpe_hta.so", "libSnpeHta.so")
_FIRST_HTP = 68


def choose_files(probe: Probe) -> Result:
    """What only the DSP needs may be missing. Then the value says so as `no_dsp`, and the other backends still run."""
    params, sdk = probe.params, Sdk.of(probe)
    platform = Platform(**(params["target"] or probe.values["platform"]))
    if params["target"] and "platform" in probe.values:  # a target need not state these
        found = probe.values["platform"]
        platform = dataclasses.replace(platform, glibc=found["glibc"], page_size=found["page_size"])
    target = _target(sdk, platform, params["options"]["sdk_target"])
    shelf = sdk.root / "lib" / target
    libraries, skeletons = _matching(shelf, _ALWAYS), list[Path]()
    hexagon = no_dsp = no_aip = None
    if set(params["backends"]) & set(ON_HEXAGON):
        try:
            soc = chip_of(probe.values["soc"], params["options"]["hexagon"]).soc
            hexagon, no_aip = soc.hexagon, soc_lacks("aip", "int8", soc)
            stubs, skeletons = _dsp_files(sdk, shelf, hexagon)
            libraries += stubs + _matching(shelf, _FOR_HTA if "aip" in params["backends"] else ())
        except UnavailableError as error:
            no_dsp = str(error)
    binaries = _binaries(sdk, target)
    libraries += _matching(shelf, [name for each in binaries for name in each.needed])
    folders = udo.ON_HOST if target == HOST else (target, platform.abi, *["arm64-v8a"] * (platform.arch == "aarch64"))
    dsp_folders = (f"dsp_v{hexagon}", "dsp_v68" if (hexagon or 0) >= _FIRST_HTP else "dsp_v6[056]", "dsp")
    trees = {
        "program": _tree(probe, "bin", _matching(sdk.root / "bin" / target, (NET_RUN, VALIDATOR)), {}),
        "runtime": _tree(probe, "lib", libraries, udo.libraries(probe, folders)),
        "support": _tree(probe, "dsp", skeletons, udo.libraries(probe, dsp_folders) if skeletons else {}),
    }
    value = {
        "kind": VENDOR,
        "demands": [each.demands for each in binaries],
        "libraries": [_LIBRARY],
        "backends": params["backends"],
        "hexagon": hexagon,
        "no_dsp": no_dsp,
        "no_aip": no_aip,
        "udo": udo.registrations(probe, folders),
    }
    return bundled(params["device"], platform, trees, value)


def _target(sdk: Sdk, platform: Platform, stated: str | None) -> str:
    """The folders' names hold compilers' versions, which change between releases."""
    held = [each.parent.name for each in sdk.root.glob(f"bin/*/{NET_RUN}")]
    held = sorted(name for name in held if (sdk.root / "lib" / name / _LIBRARY).is_file())
    if stated:
        if stated not in held:
            raise InputError(f"options.sdk_target: {unknown('folder', stated, held)}")
        return stated
    system = "android" if platform.os == "android" else "linux|ubuntu"
    fitting = [name for name in held if re.match(rf"{platform.arch}-(oe-)?({system})", name)]
    if not fitting:
        raise InputError(
            f"{sdk} has no {NET_RUN} for {platform}, only for {some_of(held) or 'nothing'}; use another release"
        )
    fitting.sort(key=lambda name: [*map(int, re.findall(r"\d+", name.partition("-")[2]))], reverse=True)
    runs = (name for name in fitting if not any(unmet([each.demands for each in _binaries(sdk, name)], platform)))
    return fitting[0] if len(fitting) == 1 else next(runs, fitting[-1])


def _binaries(sdk: Sdk, target: str) -> list[Binary]:
    paths = (sdk.root / "bin" / target / NET_RUN, sdk.root / "lib" / target / _LIBRARY)
    return [binary for path in paths if (binary := read_binary(path, path.name))]


def _dsp_files(sdk: Sdk, shelf: Path, hexagon: int) -> tuple[list[Path], list[Path]]:
    """The stub runs on the CPU, and calls the skeleton on the DSP. The calculator is the validator's pair."""
    old_stubs = (
        ("libsnpe_dsp_domains_v3.so",) if hexagon >= _FIRST_HTP else ("libsnpe_dsp_domains*.so", "libsnpe_adsp.so")
    )
    stubs = _matching(shelf, (f"libSnpe???V{hexagon}Stub.so", *old_stubs))
    names = [f"libSnpe???V{hexagon}Skel.so", f"libsnpe_dsp_v{hexagon}_*skel.so"]
    names += ["libsnpe_dsp_skel.so", "libsnpe_dsp_domains_skel.so"] if hexagon < 65 else []
    folders = [sdk.root / "lib" / each for each in (f"hexagon-v{hexagon}/unsigned", "dsp")]
    folder = next((each for each in folders if _matching(each, names)), None)
    if not (stubs and folder):
        lacking = f"stub in lib/{shelf.name}" if folder else "skeleton"
        raise UnavailableError(f"{sdk} has no {lacking} for Hexagon v{hexagon}; use a release that supports this chip")
    helpers = ["libcalculator*.so", f"libSnpe???V{hexagon}CalculatorStub.so"]
    helpers += ["libSnpeHtpPrepare.so"] * (hexagon >= _FIRST_HTP)  # for a DLC whose cache is absent or does not fit
    return stubs + _matching(shelf, helpers), _matching(folder, [*names, "lib[Cc]alculator*skel.so"])


def _matching(folder: Path, patterns: Iterable[str]) -> list[Path]:
    files = {each.name: each for each in folder.glob("*") if each.is_file()}
    return [files[name] for pattern in patterns for name in fnmatch.filter(files, pattern)]


def _tree(probe: Probe, root: str, paths: list[Path], more: dict[str, Blob]) -> Tree:
    """Some unzip programs lose the bit that makes a file a program."""
    tree = probe.host.store.snapshot(root, {(f"{root}/{each.name}", str(each), each.stat()) for each in paths})
    files = tree.files | {f"{root}/{name}": blob for name, blob in more.items()}
    return Tree(root, {name: blob._replace(executable=root == "bin") for name, blob in files.items()})
