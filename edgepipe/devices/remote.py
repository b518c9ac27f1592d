"""A device at the other end of a link."""

import itertools
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from edgepipe.devices.depot import Depot
from edgepipe.devices.device import RESULTS, Shipment, T
from edgepipe.devices.link import QUICK_SECONDS, Link
from edgepipe.devices.remedies import remedy_for
from edgepipe.devices.transport import LinkError
from edgepipe.engine.children import describe_exit
from edgepipe.engine.context import HostContext, read_log
from edgepipe.engine.tree import Tree
from edgepipe.errors import TaskError

_TREE_IS_GONE = 97
_CHUNK = 1 << 20


class RemoteDevice:
    def __init__(self, link: Link, context: HostContext) -> None:
        self._link, self._context, self._depot = link, context, Depot(link)
        self._pushed: list[str] = []
        self._work = ""
        self.uploaded_bytes = 0

    def attempt(self, work: Callable[[], T]) -> T:
        return self._link.attempt(work, self._context.progress)

    def push(self, shipments: Mapping[str, Shipment]) -> dict[str, str]:
        with self._context.using_host():
            self.uploaded_bytes += self._depot.stock((tree for tree, _ in shipments.values()), self._context.locate)
        self._pushed = [self._depot.path(tree) for tree, _ in shipments.values()]
        return {name: f"{self._depot.path(tree)}/files/{member}" for name, (tree, member) in shipments.items()}

    def state_folder(self, tree: Tree) -> str:
        return f"{self._depot.path(tree)}/state"

    def ask(self, script: str) -> str:
        return self._link.ask(script, QUICK_SECONDS)

    def run(
        self, what: str, argv: Sequence[str], env: Mapping[str, str], files: Mapping[str, str], seconds: float
    ) -> None:
        self._work = self._depot.new_work_folder()
        lines = [
            *(f"[ -d {shlex.quote(path)} ] || exit {_TREE_IS_GONE}" for path in self._pushed),
            self._depot.sweep,
            f"mkdir -p {self._work} && cd {self._work} || exit",
            *(f"printf %s {shlex.quote(text)} > {shlex.quote(name)} || exit" for name, text in files.items()),
            *(f"export {name}={shlex.quote(value)}" for name, value in env.items()),
            f"exec {shlex.join(argv)}",
        ]
        with open(self._context.log, "ab", buffering=0) as log:
            log.write(f"$ {shlex.join(map(os.path.basename, argv))}\n".encode())
            status = self._link.shell(what, "\n".join(lines), seconds, log.write)
        if status == _TREE_IS_GONE:
            self._link.present.clear()
            raise LinkError(f"{self._link.address}: something else keeps removing edgepipe's files there.")
        if status:
            self._link.ask(self._depot.sweep)  # it may have filled the disk
            ending = describe_exit(128 - status if 128 < status < 160 else status)
            remedy = remedy_for(read_log(self._context.folder))
            raise self._context.failure(" ".join(filter(None, (f"{self._link.address}: {what} {ending}.", remedy))))

    def pull(self) -> Path:
        script = f"cd {self._work}/{RESULTS} && wc -c -- * && echo && cat -- * && cd / && rm -rf {self._work}"
        folder = Path(tempfile.mkdtemp(dir=self._context.folder))
        with self._context.using_host(), open(self._context.folder / "pulled", "w+b") as stream:
            status = self._link.shell("a download", script, self._link.address.timeout_seconds, stream.write)
            stream.seek(0)
            if status or not _unpack(stream, folder):
                raise self._context.failure(f"{self._link.address}: its results are missing or cut short")
        return folder


def _unpack(stream: BinaryIO, folder: Path) -> bool:
    """Reads what `wc -c` and then `cat` print. Returns whether it was whole."""
    entries = [re.fullmatch(rb"\s*(\d+) (\w[\w.-]*)\n", line) for line in itertools.takewhile(bytes.strip, stream)]
    for entry in entries[:-1] or entries:  # with several files, the last line is their total
        if entry is None:
            raise TaskError("the device's results have a file whose name is not a plain one")
        with open(folder / entry[2].decode(), "wb") as file:
            while (left := int(entry[1]) - file.tell()) > 0:
                if not file.write(stream.read(min(left, _CHUNK))):
                    return False
    return not stream.read(1)
