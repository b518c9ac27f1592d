"""Addresses and mutual TLS. Dask runs whatever code it is sent, so without TLS nothing leaves loopback."""

# mypy: allow-untyped-calls

import contextlib
import ipaddress
import logging
import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import dask.config
import platformdirs
from distributed import Security
from distributed.comm.addressing import unparse_host_port
from distributed.comm.core import connect

from edgepipe.errors import InputError, TaskError

CERTIFICATE = "EDGEPIPE_CERTIFICATE"
LOOPBACK = "127.0.0.1"
_PORT = 8786
_SETTINGS = {
    # Dask's web pages ask for no certificate, and one of them is a proxy.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.comm.timeouts.connect": "10s",
    "distributed.scheduler.worker-ttl": "30s",  # checked as often, so a silent worker is dropped within a minute
    # These would wake many times a second beside a timing.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def configure_dask(level: int) -> None:
    dask.config.set(_SETTINGS)
    for name in ("distributed", "distributed.client", "tornado"):
        logging.getLogger(name).setLevel(level)


def certificate_path() -> Path:
    return Path(os.environ.get(CERTIFICATE) or platformdirs.user_config_path("edgepipe") / "cluster.pem").expanduser()


def make_certificate() -> Path:
    """One key for the whole lab, which trusts nothing but itself."""
    path, made = certificate_path(), Security.temporary()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(made.tls_client_key + made.tls_client_cert)
    except FileExistsError:
        raise InputError(f"{path} exists, and a lab may depend on it; remove it first to make another") from None
    return path


@dataclass(frozen=True)
class Endpoint:
    protocol: str
    host: str
    port: int

    @classmethod
    def parse(cls, address: str) -> Self:
        try:
            parts = urlsplit(address if "://" in address else f"tcp://{address}")
            if parts.scheme not in ("tcp", "tls") or not parts.hostname or parts.path.strip("/") or parts.username:
                raise ValueError
            endpoint = cls(parts.scheme, parts.hostname, _PORT if parts.port is None else parts.port)
        except ValueError:
            raise InputError(f'"{address}" is not an address, such as tls://HOST:8786 or tcp://{LOOPBACK}') from None
        if endpoint.protocol == "tcp" and not endpoint.is_loopback:
            raise InputError(
                f"{endpoint} is not on loopback, and Dask runs whatever code it is sent. Make a key with "
                f"`edgepipe cluster certificate`, copy it to each host, and use tls://{endpoint.place}."
            )
        return endpoint

    @property
    def place(self) -> str:
        return str(unparse_host_port(self.host, self.port))

    @property
    def is_loopback(self) -> bool:
        with contextlib.suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"

    def __str__(self) -> str:
        return f"{self.protocol}://{self.place}"

    def security(self) -> Security:
        if self.protocol == "tcp":
            return Security(require_encryption=False)
        path = certificate_path()
        parts = [f"tls_{role}_{part}" for role in ("client", "scheduler", "worker") for part in ("cert", "key")]
        security = Security(require_encryption=True, **dict.fromkeys([*parts, "tls_ca_file"], str(path)))
        try:
            security.get_connection_args("client")
        except OSError as error:
            reason = "it is damaged" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(
                f"tls:// needs the lab's key, and {path} cannot be read ({reason}). Copy it from the scheduler's "
                "host, or make it with `edgepipe cluster certificate`."
            ) from None
        return security

    async def knock(self) -> None:
        """Says why the scheduler cannot be reached, where Dask would wait or show a traceback."""
        try:
            comm = await connect(str(self), **self.security().get_connection_args("client"))
        except OSError as error:
            cause = error.__cause__ or error
            remedy = "Check the address, and that `edgepipe cluster scheduler` runs there."
            if isinstance(cause, ssl.SSLError) or "SSL" in str(error):
                remedy = f"Both ends need tls://, and the same {certificate_path().name}, made less than a year ago."
            raise TaskError(f"cannot reach the scheduler at {self} ({str(cause) or 'no answer'}). {remedy}") from None
        await comm.close()
