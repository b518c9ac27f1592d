"""Logs in with the manifest's password, or as OpenSSH would: the agent, then key files."""

import contextlib
import functools
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from edgepipe.devices.ssh_config import SshConfig
from edgepipe.errors import TaskError


class _Agent(AgentSSH):
    """paramiko's own goes by SSH_AUTH_SOCK alone."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connect(connection)  # type: ignore[attr-defined]


def log_in(transport: paramiko.Transport, config: SshConfig, password: str | None) -> None:
    with socket.socket(socket.AF_UNIX) as agent:
        ways: list[Callable[[], object]] = [functools.partial(transport.auth_none, config.user)]
        keys: list[Callable[[], object]] = [
            functools.partial(transport.auth_publickey, config.user, key) for key in _keys(config, agent)
        ]
        # A server allows few failures, so a password that the manifest names comes before the keys.
        ways += [functools.partial(transport.auth_password, config.user, password)] if password is not None else []
        for way in ways + keys:
            with contextlib.suppress(paramiko.SSHException):
                way()
            if transport.is_authenticated():
                return
    tried = f"{len(keys)} keys" + " and the password" * (password is not None)
    raise TaskError(
        f"it refused {config.user}, with {tried}. Check `{config.login_command}`; add a key with a passphrase to "
        "ssh-agent, or set `password: ${NAME}`."
    )


def _keys(config: SshConfig, agent: socket.socket) -> Iterator[paramiko.PKey]:
    files = config.paths("identityfile")
    in_files = list(_file_keys(files, config.paths("certificatefile")))
    public = " ".join(Path(path).read_text(errors="replace") for path in _public_halves(files))
    named = {key.get_base64() for key in in_files} | set(public.split())
    in_agent: tuple[paramiko.AgentKey, ...] = ()
    with contextlib.suppress(OSError, paramiko.SSHException):
        agent.connect(config.agent or "")
        in_agent = _Agent(agent).get_keys()
    yield from (key for key in in_agent if key.get_base64() in named)
    if config["identitiesonly"] != "yes":
        yield from (key for key in in_agent if key.get_base64() not in named)
    yield from in_files


def _public_halves(files: list[str]) -> Iterator[str]:
    return filter(os.path.isfile, (file.removesuffix(".pub") + ".pub" for file in files))


def _file_keys(files: list[str], certificates: list[str]) -> Iterator[paramiko.PKey]:
    for file in filter(os.path.isfile, files):
        for certificate in (*certificates, None):
            # A key with a passphrase, or on a token, works only through the agent.
            with contextlib.suppress(
                OSError, TypeError, ValueError, UnsupportedAlgorithm, paramiko.SSHException, UnknownKeyType
            ):
                key = paramiko.PKey.from_path(file)
                if certificate:
                    key.load_certificate(certificate)
                yield key
