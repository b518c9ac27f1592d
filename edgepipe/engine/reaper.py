"""Ends every process that a run started. As a program, it tidies up after a coordinator that was killed.

Each of them carries the run's token in its environment, which also finds those that left their process group.
"""

import contextlib
import os
import signal
import sys

import psutil

from edgepipe.engine.children import MARKER
from edgepipe.engine.files import remove_tree


def _marked(token: str) -> list[int]:
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(MARKER) == token:
                found.append(process.pid)
    return found


def sweep(token: str) -> None:
    # Repeated, since a process may fork while the others die.
    for _ in range(100):
        pids = _marked(token)
        if not pids:
            return
        for pid in pids:
            with contextlib.suppress(OSError):
                # Children start their own sessions, so a marked process shares a group only with our own.
                os.killpg(os.getpgid(pid), signal.SIGKILL)


if __name__ == "__main__":
    sweep(sys.argv[1])
    remove_tree(sys.argv[2])
