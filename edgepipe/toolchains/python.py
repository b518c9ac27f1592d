"""The Python runner: the harness, and wheels for a board's own Python. The board needs no pip and no network."""

import shutil

from edgepipe.devices.platforms import Platform, version
from edgepipe.engine.context import Context
from edgepipe.engine.files import remove_tree
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
from edgepipe.extensions import files_of
from edgepipe.runtimes.registry import adapter_package
from edgepipe.sources.wheels import install_wheel

OLDEST_PYTHON = (3, 11)  # that ONNX Runtime has wheels for
_ASSUMED_GLIBC = "2.28"


def why_no_python(platform: Platform) -> str | None:
    if platform.os != "linux" or platform.arch not in ("aarch64", "x86_64"):
        return f"the runtimes have no wheels for {platform}"
    if not platform.python or version(platform.python) < OLDEST_PYTHON:
        return f"it needs python3 {'.'.join(map(str, OLDEST_PYTHON))} or later, there or in `target.python`"
    return None


def wheel_tag(platform: Platform) -> str:
    """The newest manylinux that both the device and uv know."""
    minor = version(platform.glibc or _ASSUMED_GLIBC)[1]
    return f"{platform.arch}-manylinux_2_{min(minor, 40) if minor >= 31 else 28 if minor >= 28 else 17}"


def get_wheel(context: Context) -> Made:
    params = context.params
    options = ("--python-platform", params["platform"], "--python-version", params["python"])
    try:
        folder = install_wheel(context, params["requirement"], *options)
    except TaskError as error:
        raise TaskError(f"{error}\nIf there is no such wheel for this device, set its `runner: native`.") from None
    for unused in [folder / "bin", *folder.glob("*/**/tests"), *folder.glob("*.dist-info")]:
        remove_tree(unused)
    return Made({OUT: folder})


def pack_harness(context: Context) -> Made:
    package, own = adapter_package(context.params["runtime"]), files_of("edgepipe")
    names = ["edgepipe/__init__.py", *(name for name in own if name.startswith("edgepipe/runner/"))]
    if is_own := package.startswith("edgepipe."):
        folder = package.replace(".", "/")
        names += ["edgepipe/runtimes/__init__.py", f"{folder}/__init__.py", f"{folder}/adapter.py"]
    files = {name: own[name] for name in names if name.endswith(".py")}
    for name, path in (files if is_own else files | files_of(package.partition(".")[0])).items():
        (target := context.folder / "harness" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    return Made({OUT: context.folder / "harness"})
