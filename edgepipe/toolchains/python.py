"""The Python runner: the harness, and wheels for a board's own Python. The board needs no pip and no network."""

from importlib import resources

from edgepipe.devices.platforms import Platform, version
from edgepipe.engine.context import Context
from edgepipe.engine.files import remove_tree
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import TaskError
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
    package, runtime = resources.files("edgepipe"), f"runtimes/{context.params['runtime']}"
    names = ["__init__.py", "runtimes/__init__.py", f"{runtime}/__init__.py", f"{runtime}/adapter.py"]
    names += [f"runner/{file.name}" for file in (package / "runner").iterdir() if file.name.endswith(".py")]
    for name in names:
        (target := context.folder / "harness" / "edgepipe" / name).parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(package.joinpath(name).read_bytes())
    return Made({OUT: context.folder / "harness"})
