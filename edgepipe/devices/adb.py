"""adb, through a running server. adbutils opens each connection; its own shell and push hide failures, and are slow."""

import contextlib
import re
import socket
import stat
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import BinaryIO

from edgepipe.devices.adb_server import AdbServer
from edgepipe.devices.transport import SENT_MTIME, Address, LinkError, Upload
from edgepipe.errors import TaskError, UnavailableError

_STDIN, _EXIT = 0, 3  # kinds of packet in the shell protocol
_CHUNK = 1 << 16  # the most that a sync packet holds
_FILES_IN_FLIGHT = 100


class AdbTransport:
    def __init__(self, address: Address) -> None:
        self._server = AdbServer(address.server)
        self._serial = self._server.find(address.url.removeprefix("adb://"))
        if "shell_v2" not in re.split(r"\W", self._server.query(f"host-serial:{self._serial}:features")):
            raise UnavailableError("its adb cannot report exit statuses. Use a device with Android 7 or later.")
        self._open: set[socket.socket] = set()

    def execute(self, script: str, receive: Callable[[bytes], object]) -> int:
        with self._service("shell,v2,raw:exec sh") as (connection, replies):
            data = script.encode()
            for start in range(0, len(data), 4000):  # old devices take no larger packet
                chunk = data[start : start + 4000]
                connection.sendall(struct.pack("<BI", _STDIN, len(chunk)) + chunk)
            while True:
                kind, size = struct.unpack("<BI", _read(replies, 5))
                payload = _read(replies, size)
                if kind == _EXIT:
                    return payload[0]
                receive(payload)

    def send(self, folder: str, files: Mapping[str, Upload]) -> None:
        with self._service("sync:") as (connection, replies):
            unconfirmed = 0
            for number, (name, file) in enumerate(files.items(), 1):
                # After a failure the device says why and hangs up, so a broken pipe leads on to its answer.
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    _send_file(connection, f"{folder}/{name}", file)
                unconfirmed += 1
                if unconfirmed == _FILES_IN_FLIGHT or number == len(files):
                    for _ in range(unconfirmed):
                        verdict, size = struct.unpack("<4sI", _read(replies, 8))
                        if verdict != b"OKAY":
                            raise TaskError(f"an upload failed: {_read(replies, size).decode(errors='replace')}")
                    unconfirmed = 0

    def close(self) -> None:
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def _service(self, name: str) -> Iterator[tuple[socket.socket, BinaryIO]]:
        with self._server.open(f"host:transport:{self._serial}", name) as connection:
            connection.settimeout(None)
            self._open.add(connection)
            try:
                with connection.makefile("rb") as replies:
                    yield connection, replies
            except (ConnectionError, TimeoutError) as error:
                raise LinkError(error.strerror) from None
            finally:
                self._open.discard(connection)


def _send_file(connection: socket.socket, path: str, file: Upload) -> None:
    header = f"{path},{stat.S_IFREG | file.mode}".encode()
    packets = [struct.pack("<4sI", b"SEND", len(header)), header]
    with open(file.path, "rb", buffering=0) as content:
        while chunk := content.read(_CHUNK):
            packets += [struct.pack("<4sI", b"DATA", len(chunk)), chunk]
            if len(packets) >= 32:
                connection.sendall(b"".join(packets))
                packets.clear()
    connection.sendall(b"".join([*packets, struct.pack("<4sI", b"DONE", SENT_MTIME)]))


def _read(replies: BinaryIO, size: int) -> bytes:
    data = replies.read(size)
    if len(data) < size:
        raise LinkError("adb closed the connection")
    return data
