"""Pinned Python environments, made by uv on first use. The user's own environment is never changed."""

import os
import sys
from pathlib import Path

from edgepipe.engine.context import Context, HostContext
from edgepipe.engine.locks import hold
from edgepipe.engine.result import Made
from edgepipe.engine.tree import digest_of
from edgepipe.sources.wheels import run_uv


def resolve(context: Context) -> Made:
    """Pin the dependencies too, so that the key of a step covers every package that it can import."""
    wanted, pinned = context.folder / "wanted.txt", context.folder / "pinned.txt"
    wanted.write_text("\n".join(context.params["requires"]))
    options = ("--quiet", "--no-header", "--no-annotate", "--output-file", str(pinned))
    run_uv(context, "finding the packages with uv", "pip", "compile", str(wanted), *options)
    return Made(value=pinned.read_text().splitlines())


def environment(context: HostContext, packages: list[str]) -> Path:
    store = context.host.store
    name = digest_of([packages, sys.version, sys.base_prefix])
    folder = store.cache.tools / name
    store.lease.add([name])
    with hold(store.cache.locks / name, waiting=lambda: context.progress("waiting for its packages")):
        if not folder.exists():
            context.progress(f"installing {len(packages)} packages")
            draft = context.folder / "environment"
            run_uv(context, "making an environment with uv", "venv", "--quiet", "--relocatable", str(draft))
            python = str(draft / "bin" / "python")
            run_uv(context, "installing with uv", "pip", "install", "--quiet", "--no-deps", *packages, python=python)
            draft.rename(folder)
    os.utime(folder)
    context.progress("")
    return folder
