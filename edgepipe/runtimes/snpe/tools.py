"""Runs the SDK's tools on this machine, with the environment that its envsetup.sh would make."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from edgepipe import NO_TELEMETRY
from edgepipe.engine.context import HostContext
from edgepipe.errors import InputError, TaskError, some_of
from edgepipe.runtimes.snpe.messages import explain, flags_in, has_failed
from edgepipe.runtimes.snpe.sdk import HOST, ROOT_VARIABLES, Sdk
from edgepipe.steps.environments import tool_variables


def flags_of(arguments: Sequence[str]) -> set[str]:
    return {each.partition("=")[0] for each in arguments if each.startswith("--")}


class Tools:
    """They run in the task's folder. Give them relative paths, since a DLC records its command lines."""

    def __init__(self, context: HostContext, libraries: Sequence[Path] = ()) -> None:
        self.sdk, self._context, self._libraries = Sdk.of(context), context, libraries
        self._programs = self.sdk.root / "bin" / HOST
        self.failure = context.failure
        self._flags: dict[str, set[str]] = {}

    def has(self, tool: str) -> bool:
        return (self._programs / tool).is_file()

    def first_of(self, *tools: str) -> str:
        if found := next(filter(self.has, tools), None):
            return found
        raise InputError(f"{self.sdk} has no {' or '.join(tools)}; unpack it again, or use a newer release")

    def flags(self, tool: str) -> set[str]:
        """The manuals leave out real flags, and releases rename them, so the tool itself is asked."""
        if tool not in self._flags:
            start = self._context.log.stat().st_size if self._context.log.exists() else 0
            usage, _ = self._call(tool, ["--help"])  # some exit with 1 after it
            if "Traceback (most" in usage or not flags_in(usage) - {"--help"}:
                raise self.failure(f"{tool} does not start.{explain(usage)}")
            os.truncate(self._context.log, start)
            self._flags[tool] = flags_in(usage)
        return self._flags[tool]

    def flag(self, tool: str, *spellings: str) -> str:
        if found := next((each for each in spellings if each in self.flags(tool)), None):
            return found
        raise InputError(f"{tool} of {self.sdk} does not take {' or '.join(spellings)}; use a release that does")

    def check(self, tool: str, arguments: Sequence[str], setting: str) -> None:
        if unknown := flags_of(arguments) - self.flags(tool):
            raise InputError(f"{tool} of {self.sdk} does not take {some_of(sorted(unknown))}; correct `{setting}`")

    def run(self, tool: str, arguments: Sequence[str], writes: Path | None = None) -> str:
        """Returns what it printed."""
        output, succeeded = self._call(tool, arguments)
        if not succeeded or has_failed(output):
            raise self.failure(f"{tool} failed.{explain(output)}")
        if writes and not (writes.is_file() and writes.stat().st_size):
            raise self.failure(f"{tool} wrote no model.{explain(output)}")
        return output

    def _call(self, tool: str, arguments: Sequence[str]) -> tuple[str, bool]:
        context, program = self._context, self._programs / self.first_of(tool)
        if not os.access(program, os.X_OK):
            raise InputError(
                f"{tool} may not be run, as after some unzip programs; run `chmod -R +x` on the SDK's bin/"
            )
        context.log.touch()
        start, succeeded = context.log.stat().st_size, True
        try:
            context.run(tool, [str(program), *arguments], env=self._environment(), shown=shlex.join([tool, *arguments]))
        except TaskError:
            succeeded = False
        # The log is published when a task fails, and notes are taken from it.
        with open(context.log, "r+b") as log:
            log.seek(start)
            output = re.sub(r"\x1b\[[\d;]*m", "", log.read().decode(errors="replace"))
            output = output.replace(f"{context.folder}/", "").replace(str(self.sdk.root), "$SNPE_ROOT")
            log.seek(start)
            log.write(output.encode())
            log.truncate()
        return output.partition("\n")[2], succeeded

    def _environment(self) -> dict[str, str]:
        root, inherited = self.sdk.root, tool_variables()
        # The tools start with `#!/usr/bin/env python3`, and some are shell scripts that start others.
        (shims := self._context.folder / "interpreter").mkdir(exist_ok=True)
        for name in ("python", "python3"):
            (shims / name).write_text(f'#!/bin/sh\nexec {shlex.quote(self.sdk.python)} "$@"\n')
            (shims / name).chmod(0o755)
        # The converters link libpython, which a conda or uv build keeps beside itself.
        own = Path(self.sdk.python).resolve().parents[1] / "lib"
        python_libraries = [own] if own != Path("/usr/lib") else []
        paths: dict[str, list[Path | str | None]] = {
            "PATH": [shims, self._programs, inherited.get("PATH", os.defpath)],
            "LD_LIBRARY_PATH": [
                root / "lib" / HOST,
                *self._libraries,
                *python_libraries,
                inherited.get("LD_LIBRARY_PATH"),
            ],
            "PYTHONPATH": [root / "lib/python"],
        }
        return (
            inherited
            | dict.fromkeys((*ROOT_VARIABLES, "QNN_SDK_ROOT"), str(root))
            | {name: ":".join(map(str, filter(None, folders))) for name, folders in paths.items()}
            | {"TMPDIR": str(self._context.folder)}
            | NO_TELEMETRY
        )
