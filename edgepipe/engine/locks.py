"""Kernel locks. They end with their process, so there is never anything to unlock."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

Waiting = Callable[[], None]
"""Called again and again while a lock is taken. It may raise, to give up."""


def try_lock(descriptor: int, shared: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def hold(
    path: str | Path, shared: bool = False, waiting: Waiting | None = None, flags: int = os.O_RDWR | os.O_CREAT
) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        if waiting is None:
            fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        else:
            while not try_lock(descriptor, shared):
                waiting()
                time.sleep(0.02)
        yield descriptor
    finally:
        os.close(descriptor)


def hold_everywhere(name: str, alone: bool, waiting: Waiting) -> contextlib.AbstractContextManager[int]:
    """A lock across all users and caches of this machine."""
    # Not TMPDIR, which differs between users. A folder, since any user may open another's to lock it.
    path = os.path.join(os.environ.get("EDGEPIPE_LOCK_DIR") or "/tmp", f"edgepipe-{name}.lock")
    if not os.path.isdir(path):
        with contextlib.suppress(FileExistsError):
            os.makedirs(path)
            os.chmod(path, 0o755)
    return hold(path, shared=not alone, waiting=waiting, flags=os.O_RDONLY)


@contextlib.contextmanager
def hold_machine(alone: bool, waiting: Waiting) -> Iterator[None]:
    """Builds hold it shared, and a timing holds it alone."""
    with contextlib.ExitStack() as stack:
        # A waiting timing keeps the queue shut, or a stream of builds would starve it.
        with hold_everywhere("queue", alone, waiting):
            stack.enter_context(hold_everywhere("machine", alone, waiting))
        yield


def between_timings() -> contextlib.AbstractContextManager[None]:
    """For a transfer that belongs to no task of this machine."""
    return hold_machine(alone=False, waiting=lambda: None)
