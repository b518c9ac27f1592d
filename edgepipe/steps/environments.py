"""Pinned Python environments, made by uv on first use. The user's own environment is never changed."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from edgepipe.engine.context import Context, HostContext
from edgepipe.engine.locks import hold
from edgepipe.engine.result import Made
from edgepipe.engine.task import Json, Task, distinct_id
from edgepipe.engine.tree import digest_of
from edgepipe.errors import TaskError
from edgepipe.lock import PACKAGES
from edgepipe.lock.entries import pinnable
from edgepipe.sources.wheels import run_uv


def resolution(tool: str, requires: list[str], needs: Json = None) -> Task:
    """Its value is the packages for `environment`."""
    params = {"requires": requires, **(needs or {})}
    python = params.get("python") or "{}.{}".format(*sys.version_info)
    # Which packages there are depends on the platform, so a lock file has a list for each.
    name = f"{tool} ({sys.platform} {platform.machine()}, Python {python}, {digest_of(requires)[:8]})"
    task_id = distinct_id(f"resolve {tool}", digest_of(params))
    return pinnable(PACKAGES, name, Task(task_id, f"{__name__}:resolve", params=params))


def resolve(context: Context) -> Made:
    """Pin the dependencies too, so that the key of a step covers every package that it can import."""
    wanted, pinned = context.folder / "wanted.txt", context.folder / "pinned.txt"
    wanted.write_text("\n".join(context.params["requires"]))
    options = ("--quiet", "--no-header", "--no-annotate", "--output-file", str(pinned))
    python = find_interpreter(context.params)
    run_uv(context, "finding the packages with uv", "pip", "compile", str(wanted), *options, python=python)
    return Made(value=pinned.read_text().splitlines())


def environment(context: HostContext, packages: list[str], needs: Json = None) -> Path:
    """Where edgepipe's own Python may not do, `needs` has the versions as `python`, and what they are `needed_by`."""
    store, base = context.host.store, find_interpreter(needs or {})
    name = digest_of([packages, sys.version, os.path.realpath(base)])
    folder = store.cache.tools / name
    store.lease.add([name])
    with hold(store.cache.locks / name, waiting=lambda: context.progress("waiting for its packages")):
        if not folder.exists():
            context.progress(f"installing {len(packages)} packages")
            draft = context.folder / "environment"
            run_uv(
                context, "making an environment with uv", "venv", "--quiet", "--relocatable", str(draft), python=base
            )
            python = str(draft / "bin" / "python")
            run_uv(context, "installing with uv", "pip", "install", "--quiet", "--no-deps", *packages, python=python)
            draft.rename(folder)
    os.utime(folder)
    context.progress("")
    return folder


def tool_variables() -> dict[str, str]:
    """For a converter in its environment. Without bytecode, it would compile its source on every start."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


def find_interpreter(needs: Json) -> str:
    if "python" not in needs:
        return sys.executable
    from uv import find_uv_bin

    oldest = re.findall(r"\d+\.\d+", needs["python"])[0]
    # uv gives up at a shim of pyenv's whose version is not active.
    env = os.environ | {"UV_PYTHON_DOWNLOADS": "never", "PYENV_VERSION": oldest, "VIRTUAL_ENV": sys.prefix}
    command = [find_uv_bin(), "python", "find", "--no-project", needs["python"]]
    found = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if found.returncode:
        raise TaskError(
            f"{needs['needed_by']} needs Python {needs['python']}, and there is none here; install one, "
            f"as with `{find_uv_bin()} python install {oldest}`. edgepipe itself can stay on this Python."
        )
    return found.stdout.strip()
