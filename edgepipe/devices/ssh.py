"""ssh. Files go as one tar stream, which needs no SFTP and no round trip for each."""

import contextlib
import logging
import shlex
import socket
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping

import paramiko

from edgepipe.devices.ssh_config import SshConfig
from edgepipe.devices.ssh_hosts import KnownHosts
from edgepipe.devices.ssh_login import log_in
from edgepipe.devices.transport import SENT_MTIME, Address, LinkError, Upload
from edgepipe.errors import TaskError

_KEEPALIVE_SECONDS = 10
_BUFFER = 1 << 18

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # or it prints a traceback for each dropped link


class SshTransport:
    def __init__(self, address: Address) -> None:
        config = SshConfig(address)
        self._proxy: subprocess.Popen[bytes] | None = None
        with tempfile.TemporaryFile() as proxy_errors:
            try:
                self._socket = self._through(config.proxy, proxy_errors.fileno()) if config.proxy else _dial(config)
                self._transport = paramiko.Transport(self._socket)
                self._start(config, address)
            except (OSError, EOFError, paramiko.SSHException) as error:
                proxy_errors.seek(0)
                reason = (
                    proxy_errors.read().decode(errors="replace").strip() or getattr(error, "strerror", None) or error
                )
                raise LinkError(f"cannot connect: {reason}. Check `{config.login_command}`.") from None

    def _start(self, config: SshConfig, address: Address) -> None:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            known, transport = KnownHosts(config), self._transport
            options = transport.get_security_options()
            options.key_types = known.preferred(options.key_types)
            transport.banner_timeout = transport.handshake_timeout = config.connect_seconds
            transport.start_client(timeout=2 * config.connect_seconds)
            try:
                known.verify(transport.get_remote_server_key())
                log_in(transport, config, address.password)
            except TaskError as error:
                raise TaskError(f"{address}: {error}") from None
            transport.set_keepalive(_KEEPALIVE_SECONDS)
            on_failure.pop_all()

    def _through(self, command: list[str], errors: int) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            pipe = theirs.fileno()
            self._proxy = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True)
        return ours

    def execute(self, script: str, receive: Callable[[bytes], object]) -> int:
        # Through stdin, since the login shell may be one that quotes in another way.
        with self._channel("exec sh") as channel:
            with contextlib.suppress(OSError):  # a login that refuses says why
                channel.sendall(script.encode())
            return _finish(channel, receive)

    def send(self, folder: str, files: Mapping[str, Upload]) -> None:
        output = bytearray()
        with self._channel(f"cd {shlex.quote(folder)} && exec tar -xf -") as channel:
            try:
                _write_tar(channel, files)
                channel.shutdown_write()
            except OSError:
                if not (channel.closed or channel.exit_status_ready()):
                    raise
            if _finish(channel, output.extend):
                raise TaskError(f"an upload failed: {output[:500].decode(errors='replace').strip()}")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # also frees a thread that is stuck in a write
        self._transport.close()
        if self._proxy:
            self._proxy.kill()
            self._proxy.wait()

    @contextlib.contextmanager
    def _channel(self, command: str) -> Iterator[paramiko.Channel]:
        try:
            with self._transport.open_session() as channel:
                channel.set_combine_stderr(True)  # an unread stream would block the other
                channel.exec_command(command)
                yield channel
        except (paramiko.SSHException, EOFError, ConnectionError, TimeoutError) as error:
            raise LinkError(str(error)) from None


def _dial(config: SshConfig) -> socket.socket:
    connection = socket.create_connection((config.host, config.port), config.connect_seconds)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # paramiko never waits for the answer to a keepalive, so the kernel has to notice a dead link.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 3000 * _KEEPALIVE_SECONDS)
    return connection


def _finish(channel: paramiko.Channel, receive: Callable[[bytes], object]) -> int:
    while data := channel.recv(_BUFFER):
        receive(data)
    status = channel.recv_exit_status()
    if status < 0:
        raise LinkError("the connection closed")
    return status


def _write_tar(channel: paramiko.Channel, files: Mapping[str, Upload]) -> None:
    with (
        channel.makefile("wb") as stream,
        tarfile.open(fileobj=stream, mode="w|", bufsize=_BUFFER, format=tarfile.GNU_FORMAT) as archive,
    ):
        for name, file in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = file.size, file.mode, SENT_MTIME
            with open(file.path, "rb") as content:
                archive.addfile(entry, content)
