"""Runs a step in a private folder, on copies of its inputs."""

import os
import sys
from pathlib import Path

from edgepipe import NO_TELEMETRY
from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.errors import some_of
from edgepipe.steps.command import render_command

# These say how to reach programs and the network, not what to make, so they are no part of the key.
_INHERITED = (
    "PATH",
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)

# The trap keeps the shell from replacing itself with its last command, which might drop the run's marker.
_SHELL = ("/bin/sh", "-ec")
_PROLOGUE = "trap : EXIT; "


def run_step(context: HostContext) -> Made:
    params, reveal = context.params, context.host.vault.reveal
    work = context.folder / "work"
    work.mkdir()
    outputs = {name: work / path for name, path in params["outputs"].items()}
    for path in params["outputs"].values():
        if "/" in path:
            (work / path.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env |= {"HOME": str(context.folder), "TMPDIR": str(context.folder), "LANG": "C.UTF-8"}
    python = sys.executable
    if "packages" in context.values:
        from edgepipe.steps.environments import environment

        python = str(environment(context, context.values["packages"]) / "bin" / "python")
        env["PATH"] = os.pathsep.join([os.path.dirname(python), env.get("PATH", os.defpath)])
    env |= {name: reveal(token) for name, token in params["env"].items()} | NO_TELEMETRY
    inputs = {name: str(context.copy(name)) for name in context.inputs}
    command = render_command(params["run"], inputs, {name: str(path) for name, path in outputs.items()}, python)
    context.run("the command", [*_SHELL, _PROLOGUE + command], cwd=work, env=env, shown=command)
    if absent := [params["outputs"][name] for name, path in outputs.items() if not (path.is_file() or path.is_dir())]:
        raise context.failure(f"the command did not write {some_of(absent)}; it wrote {_listing(work)}")
    return Made(outputs)


def _listing(folder: Path) -> str:
    return some_of(sorted(os.listdir(folder))) or "nothing"
