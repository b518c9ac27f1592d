"""Verifies a host's key. ssh-keygen does the looking up, since paramiko knows no wildcard, marker or certificate."""

import base64
import os
import subprocess
import time
from collections.abc import Sequence
from typing import NamedTuple

import paramiko
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from paramiko.pkey import PublicBlob

from edgepipe.devices.ssh_config import SshConfig
from edgepipe.errors import TaskError

_CERTIFIED = "-cert-v01@openssh.com"


class _Entry(NamedTuple):
    marker: str
    kind: str
    key: str


class KnownHosts:
    def __init__(self, config: SshConfig) -> None:
        self._config = config
        self._own_files = config.path_list("userknownhostsfile")
        self._entries = []
        for file in filter(os.path.isfile, [*self._own_files, *config.path_list("globalknownhostsfile")]):
            found = subprocess.run(["ssh-keygen", "-F", config.known_as, "-f", file], capture_output=True, check=False)
            for fields in map(str.split, found.stdout.decode(errors="replace").splitlines()):
                marker = fields.pop(0) if fields and fields[0].startswith("@") else ""
                if len(fields) >= 3 and fields[0] != "#":
                    self._entries.append(_Entry(marker, fields[1], fields[2]))

    def preferred(self, kinds: Sequence[str]) -> list[str]:
        """A host has several keys, and must be asked for one that is known."""
        known = {entry.kind for entry in self._entries if not entry.marker}
        plain = sorted(kinds, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known)
        has_authority = any(entry.marker == "@cert-authority" for entry in self._entries)
        return [kind + _CERTIFIED for kind in plain if has_authority] + plain

    def verify(self, key: paramiko.PKey) -> None:
        config, markers = self._config, {entry.marker for entry in self._entries if entry.key == key.get_base64()}
        checking = config["stricthostkeychecking"]
        if "@revoked" in markers:
            raise TaskError(f"its host key {key.fingerprint} is revoked in known_hosts.")
        if "" in markers or (key.public_blob and self._is_certified(key.public_blob)):
            return
        if any(not entry.marker for entry in self._entries):
            if checking == "false":
                return
            raise TaskError(
                f"its host key has changed, to {key.fingerprint}. If you reinstalled the device, run "
                f"`ssh-keygen -R '{config.known_as}'` and then `{config.login_command}`."
            )
        if checking not in ("false", "accept-new"):
            raise TaskError(
                f"its host key {key.fingerprint} is not known. Run `{config.login_command}` once, and accept it."
            )
        for file in self._own_files[:1]:
            os.makedirs(os.path.dirname(file) or ".", 0o700, exist_ok=True)
            with open(file, "a") as known_hosts:
                known_hosts.write(f"\n{config.known_as} {key.get_name()} {key.get_base64()}\n")

    def _is_certified(self, blob: PublicBlob) -> bool:
        try:
            certificate = serialization.load_ssh_public_identity(
                blob.key_type.encode() + b" " + base64.b64encode(blob.key_blob)
            )
            assert isinstance(certificate, serialization.SSHCertificate)
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature):
            return False
        signer = certificate.signature_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
        name = self._config["hostkeyalias"] or self._config.host
        return (
            {entry.marker for entry in self._entries if entry.key == signer.split()[1].decode()} == {"@cert-authority"}
            and certificate.type is serialization.SSHCertificateType.HOST
            and certificate.valid_after <= time.time() < certificate.valid_before
            and name.encode() in (certificate.valid_principals or [name.encode()])
        )
