"""The adb server, and the devices that it knows. It is never restarted, since others may be using it."""

import os
import re
import socket
import subprocess
import time

from edgepipe.devices.transport import CONNECT_SECONDS, LinkError
from edgepipe.errors import InputError, UnavailableError, some_of

_PORT = "ANDROID_ADB_SERVER_PORT"
_ON_THIS_MACHINE = ("127.0.0.1", "localhost")
_SETTLING = ("connecting", "authorizing")
_REMEDIES = {
    "unauthorized": "unauthorized. Unlock the phone and accept the USB debugging prompt.",
    "offline": "offline. Plug it in again, or run `adb reconnect offline`.",
    "no permissions": (
        "no permissions. Add a udev rule for it (Debian has them in android-sdk-platform-tools-common), "
        "join the group plugdev, and plug it in again."
    ),
}


def problem_of(state: str) -> str | None:
    if state == "device":
        return None
    known = (remedy for start, remedy in _REMEDIES.items() if state.startswith(start))
    return next(known, f"in the state {state}. Start Android on it.")


class AdbServer:
    def __init__(self, stated: str | None) -> None:
        # adbutils reads this as it is imported, and takes an empty one for a mistake.
        default_port = os.environ.get(_PORT) or "5037"
        if not default_port.isdecimal():
            raise InputError(f'{_PORT} is "{default_port}"; set it to a port number, or unset it')
        os.environ[_PORT] = default_port
        import adbutils

        host, _, port = (stated or "").rpartition(":")
        self._host = host or os.environ.get("ANDROID_ADB_SERVER_HOST") or "127.0.0.1"
        self._port = int(port or default_port)
        self._may_start = not stated and self._host in _ON_THIS_MACHINE
        self._client = adbutils.AdbClient(self._host, self._port, socket_timeout=CONNECT_SECONDS)

    def states(self) -> dict[str, str]:
        """By serial. adbutils' own list leaves out those that are not ready."""
        return dict(re.findall(r"^(.+)\t(.+)$", self.query("host:devices"), re.MULTILINE))

    def find(self, serial: str) -> str:
        """The serial of a device that is ready. Without one, that of the only device."""
        states = self.states()
        if re.fullmatch(r".+:\d+", serial) and states.get(serial, "offline") == "offline":
            answer = self.query(f"host:connect:{serial}")
            if serial not in (states := self.states()):
                raise LinkError(f"{answer}. Check the address, and that adb over TCP is on.")
        if not serial and len(states) != 1:
            several = f"several devices are attached: {some_of(states)}. Name one, as adb://SERIAL."
            raise UnavailableError(several) if states else LinkError("no device is attached. Switch on USB debugging.")
        serial = serial or next(iter(states))
        deadline = time.monotonic() + CONNECT_SECONDS
        while states.get(serial) in _SETTLING and time.monotonic() < deadline:
            time.sleep(0.1)
            states = self.states()
        if serial not in states:
            raise LinkError(f"not attached; adb has {some_of(states) or 'no device'}. Check the cable and the serial.")
        if problem := problem_of(states[serial]):
            raise LinkError(problem)
        return serial

    def query(self, request: str) -> str:
        with self.open(request) as connection, connection.makefile("rb") as replies:
            try:
                return replies.read(int(replies.read(4), 16)).decode(errors="replace")
            except (OSError, ValueError):
                raise LinkError(f"the adb server gave no answer to {request}.") from None

    def open(self, *requests: str) -> socket.socket:
        import adbutils

        try:
            if not self._may_start:
                # adbutils would answer a refusal by starting a server on this machine.
                socket.create_connection((self._host, self._port), CONNECT_SECONDS).close()
            connection = self._client.make_connection(timeout=CONNECT_SECONDS)
        except (OSError, adbutils.AdbError, subprocess.TimeoutExpired) as error:
            remedy = "Install adb, or name it in ADBUTILS_ADB_PATH" if self._may_start else "Start it, or its tunnel"
            raise LinkError(f"cannot reach the adb server at {self._host}:{self._port} ({error}). {remedy}.") from None
        opened: socket.socket = connection.conn
        try:
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for request in requests:
                connection.send_command(request)
                connection.check_okay()
        except (OSError, adbutils.AdbError) as error:
            opened.close()
            raise LinkError(f"adb said: {error}.") from None
        return opened
