"""Files inside a wheel, and running uv."""

import os
import sys
from pathlib import Path

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT


def run_uv(context: Context, what: str, *arguments: str, python: str = sys.executable) -> None:
    from uv import find_uv_bin

    env = os.environ | {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
    context.run(what, [find_uv_bin(), *arguments, "--python", python], env=env)


def install_wheel(context: Context, requirement: str, *options: str) -> Path:
    """Nothing of the package is run: no build, no dependency and no import."""
    target = context.folder / "wheel"
    options = (*options, "--no-deps", "--no-cache", "--only-binary", ":all:", "--target", str(target))
    run_uv(context, f"getting the wheel of {requirement} with uv", "pip", "install", *options, *requirement.split())
    return target


def unpack_wheel(context: Context) -> Made:
    return Made({OUT: install_wheel(context, context.params["requirement"])})
