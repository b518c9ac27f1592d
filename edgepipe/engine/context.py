"""What a task's function is given, and how it is called."""

import errno
import os
import pkgutil
import shlex
import shutil
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgepipe.engine.children import CancelledError, Children, describe_exit, end_group
from edgepipe.engine.deadline import Deadline
from edgepipe.engine.resources import Resources
from edgepipe.engine.task import Json, Seat
from edgepipe.engine.tree import Blob, Tree
from edgepipe.errors import EdgepipeError, TaskError

if TYPE_CHECKING:
    from edgepipe.engine.shared import SharedCache
    from edgepipe.engine.store import Store
    from edgepipe.engine.vault import Vault

_DISK_FULL = "the disk is full; run `edgepipe cache prune`, or set EDGEPIPE_CACHE to a larger disk"
_LEAST_FREE = 1 << 16


@dataclass(frozen=True)
class Host:
    """What only the coordinator knows."""

    vault: "Vault"
    store: "Store"
    resources: Resources
    shared: "SharedCache | None" = None
    lost: set[str] = field(default_factory=set)  # ids of seats


@dataclass(frozen=True)
class Given:
    """A task's settings and inputs."""

    params: dict[str, Json]
    values: dict[str, Json]
    inputs: dict[str, Tree]
    locate: Callable[[Blob], Path]

    def path(self, name: str, member: str | None = None) -> Path:
        """Where to read an input that is one file, or one member of a folder. Never write there."""
        files = self.inputs[name].files
        (blob,) = [files[member]] if member else files.values()
        return self.locate(blob)


@dataclass(frozen=True)
class Probe(Given):
    host: Host


@dataclass(frozen=True)
class Context(Given):
    folder: Path  # private, and removed afterwards
    cores: int
    device: str | None
    children: Children
    progress: Callable[[str], None]

    @property
    def log(self) -> Path:
        return log_in(self.folder)

    def copy(self, name: str) -> Path:
        """A private copy of an input, under its own file name."""
        return self.inputs[name].copy_to(self.folder / f"input-{name}", self.locate)

    def readable(self, name: str, member: str) -> Path:
        """One member of a folder, with the files that it refers to beside it. Never write there."""
        tree = self.inputs[name]
        return self.path(name) if len(tree.files) == 1 else self.copy(name).parent / member

    def run(
        self,
        what: str,
        argv: Sequence[str],
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        shown: str | None = None,
        seconds: float | None = None,
    ) -> None:
        """Run a program to its end, with its output in the log."""
        with open(self.log, "ab") as log:
            log.write(f"$ {shown or shlex.join(argv)}\n".encode(errors="replace"))
            log.flush()
            child = self.children.start(argv, cwd or self.folder, os.environ if env is None else env, log, log)
        with Deadline(seconds, lambda: end_group(child)) as deadline:
            status = child.wait()
        end_group(child)
        if deadline.passed:
            raise self.failure(deadline.message(what))
        if status != 0:
            raise self.failure(f"{what} {describe_exit(status)}")

    def failure(self, message: str) -> TaskError:
        """An error that shows the end of the log."""
        return TaskError(with_log_tail(message, self.folder))


@dataclass(frozen=True)
class HostContext(Context):
    """The context of a build that runs in the coordinator."""

    host: Host
    seat: Seat | None
    using_host: Callable[[], AbstractContextManager[object]]  # around a device task's own work here, such as a transfer


def log_in(folder: Path) -> Path:
    return folder / ".log"


def read_log(folder: Path, limit: int = 1 << 20) -> str:
    try:
        with open(log_in(folder), "rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - limit))
            return log.read().decode(errors="replace")
    except FileNotFoundError:
        return ""


def with_log_tail(message: str, folder: Path) -> str:
    lines = [line for line in read_log(folder, 8000).splitlines() if line.strip()]
    return "\n".join([message, *(f"  | {line}" for line in lines[-12:])])


def call(function: str, given: Given) -> Any:
    """Call a task's function. Whatever goes wrong comes out as an EdgepipeError."""
    try:
        return pkgutil.resolve_name(function)(given)
    except CancelledError:
        raise
    except Exception as error:
        # Libraries and tools report a full disk in words of their own, or blame the model.
        if isinstance(given, Context) and given.folder.exists() and shutil.disk_usage(given.folder).free < _LEAST_FREE:
            raise TaskError(_DISK_FULL) from error
        if isinstance(error, EdgepipeError):
            raise
        raise explain(error) from error


def explain(error: Exception) -> EdgepipeError:
    if isinstance(error, EdgepipeError):
        return error
    if isinstance(error, MemoryError):
        return TaskError("out of memory; close other programs, or run fewer tasks at once with -j 1")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return TaskError(_DISK_FULL)
    return TaskError("a bug in edgepipe; please report it:\n" + "".join(traceback.format_exception(error)))
