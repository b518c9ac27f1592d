"""Starts child processes so that none outlives the run."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

MARKER = "EDGEPIPE_RUN"

Stream = int | IO[bytes]


class CancelledError(Exception):
    """The run is ending, so this task must not go on."""


def python_module(name: str) -> list[str]:
    """The command for one of our modules. -P keeps the working folder off the import path."""
    return [sys.executable, "-P", "-m", name]


def end_group(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    cause = ", most likely for lack of memory" if status == -signal.SIGKILL else ""
    return f"was killed by signal {-status} ({signal.strsignal(-status)}){cause}"


class Children:
    def __init__(self, token: str) -> None:
        self._token = token

    def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdout: Stream,
        stderr: Stream,
        stdin: Stream = subprocess.DEVNULL,
    ) -> subprocess.Popen[bytes]:
        marked = {**env, MARKER: self._token}
        return subprocess.Popen(
            argv, cwd=cwd, env=marked, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )


class GuardedChildren(Children):
    """The coordinator's children. A guard waits on a pipe that only our death closes, then ends them."""

    def __init__(self, scratch: Path) -> None:
        super().__init__(os.urandom(16).hex())
        self._scratch = scratch
        self._guard: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self.closed = False

    def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdout: Stream,
        stderr: Stream,
        stdin: Stream = subprocess.DEVNULL,
    ) -> subprocess.Popen[bytes]:
        with self._starting:
            if self.closed:
                raise CancelledError
            self._guard = self._guard or self._start_guard()
            return super().start(argv, cwd, env, stdout, stderr, stdin)

    def _start_guard(self) -> subprocess.Popen[bytes]:
        reaper = [*python_module("edgepipe.engine.reaper"), self._token, str(self._scratch)]
        return subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; exec "$@"', "edgepipe-guard", *reaper],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def close(self) -> None:
        with self._starting:
            self.closed = True
        if self._guard:
            from edgepipe.engine.reaper import sweep

            sweep(self._token)
            self._guard.kill()
            self._guard.communicate()
