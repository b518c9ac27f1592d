"""Our folder on a device. Each tree lies in trees/DIGEST/files, so nothing is sent twice."""

import os
import re
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path

from edgepipe.devices.facts import free_kb
from edgepipe.devices.link import Link
from edgepipe.devices.local import local_facts
from edgepipe.devices.transport import SENT_MTIME, Upload
from edgepipe.engine.tree import Blob, Tree
from edgepipe.errors import TaskError

_SPARE_BYTES = 16e6  # for results, and so that we never fill a disk to the brim


def name_of(tree: Tree) -> str:
    return tree.digest[:32]


class Depot:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._folder = f"{link.root}/trees"
        self._our_jobs = shlex.quote(f"{link.root}/jobs/{local_facts().id}-")

    def new_work_folder(self) -> str:
        """Quoted for the shell."""
        return self._our_jobs + os.urandom(6).hex()

    @property
    def sweep(self) -> str:
        """A command. We hold this machine's lock on the device, so any job folder of this machine is a leftover."""
        return f'for old in {self._our_jobs}*; do [ ! -d "$old" ] || rm -rf "$old"; done'

    def path(self, tree: Tree) -> str:
        return f"{self._folder}/{name_of(tree)}"

    def stock(self, trees: Iterable[Tree], locate: Callable[[Blob], Path]) -> int:
        """Send the files that are absent, cut short or changed. Returns how many bytes that was."""
        wanted = {name_of(tree): tree for tree in trees}
        unknown = wanted.keys() - self._link.present
        if not unknown:
            return 0
        listed = self._list(sorted(unknown))
        files = {f"{name}/files/{path}": blob for name in unknown for path, blob in wanted[name].files.items()}
        absent = {
            path: blob
            for path, blob in files.items()
            if listed.isdisjoint((f"{blob.size} {SENT_MTIME} {path}", f"{blob.size} {path}"))
        }
        size = sum(blob.size for blob in absent.values())
        if absent:
            self._make_room(size, keep=wanted.keys())
            uploads = {path: Upload(locate(blob), blob.size, blob.executable) for path, blob in absent.items()}
            self._link.send(self._folder, uploads)
        self._link.present |= unknown
        return size

    def _list(self, names: list[str]) -> set[str]:
        """Also marks them as just used."""
        root, trees = shlex.quote(self._link.root), " ".join(names)
        folders = " ".join(f"{name}/files {name}/state" for name in names)
        script = f"""
            [ -d {root} ] || mkdir -p -m 700 {root} || exit
            cd {root} && mkdir -p trees && cd trees && mkdir -p {folders} && touch {trees} || exit
            set -- stat -c '%s %Y %n'
            command -v stat >/dev/null || set -- wc -c  # a small BusyBox
            find {"/files ".join(names)}/files -type f -print0 | xargs -0 "$@" 2>/dev/null; true"""
        return {line.lstrip() for line in self._link.ask(script).split("\n")}

    def _make_room(self, needed: int, keep: Iterable[str]) -> None:
        """Remove the least recently used trees, until the rest fits both our bound and the disk."""
        enter = f"cd {shlex.quote(self._folder)} || exit"
        # Another machine's job may be running, but not for a day.
        sweep = f"{self.sweep}; find ../jobs -mindepth 1 -maxdepth 1 -mmin +1440 -exec rm -rf {{}} + 2>/dev/null"
        report = self._link.ask(f"{enter}; {sweep}; ls -tr; du -sk -- *; df -Pk .; true")
        sizes = {name: int(size) * 1024 for size, name in re.findall(r"^(\d+)\s+([0-9a-f]{32})$", report, re.MULTILINE)}
        used, free = sum(sizes.values()), float(free_kb(report) or "inf") * 1024
        spared, removed = set(keep), []
        for name in re.findall(r"^[0-9a-f]{32}$", report, re.MULTILINE):
            too_full = used + needed > self._link.address.max_folder_mb * 1e6 or needed + _SPARE_BYTES > free
            if too_full and name not in spared:
                removed.append(name)
                used, free = used - sizes.get(name, 0), free + sizes.get(name, 0)
        if needed + _SPARE_BYTES > free:
            raise TaskError(
                f"{self._link.address}: its disk is full: this needs {(needed + _SPARE_BYTES) / 1e6:.0f} MB, and "
                f"{free / 1e6:.0f} MB can be had. Free some space, set its `folder`, or lower `evaluation.count`."
            )
        if removed:
            self._link.present -= set(removed)
            self._link.ask(f"{enter}; rm -rf {' '.join(removed)}")
