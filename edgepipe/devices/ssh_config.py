"""A host's settings as OpenSSH itself resolves them, with Include, Match and all."""

import collections
import getpass
import os
import re
import shlex
import subprocess
from urllib.parse import urlsplit

from edgepipe.devices.transport import CONNECT_SECONDS, Address
from edgepipe.errors import InputError, TaskError


class SshConfig:
    def __init__(self, address: Address) -> None:
        self._ssh = ["ssh", *(["-F", address.ssh_config] if address.ssh_config else [])]
        user, _, place = urlsplit(address.url).netloc.rpartition("@")
        port = urlsplit(address.url).port
        self._alias = (place.rpartition(":")[0] if port is not None else place).strip("[]")  # `hostname` would lower it
        options = [*(["-l", user] if user else []), *(["-p", str(port)] if port else [])]
        try:
            done = subprocess.run(
                [*self._ssh, "-G", *options, "--", self._alias],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )
        except FileNotFoundError:
            raise TaskError(f"{address}: edgepipe reads your ssh settings with `ssh -G`; install OpenSSH") from None
        if done.returncode:
            raise InputError(f"{address}: ssh cannot read its settings: {done.stderr.strip()}")
        self._values: dict[str, list[str]] = collections.defaultdict(list)
        for line in done.stdout.splitlines():
            key, _, value = line.partition(" ")
            self._values[key].append(value)
        self.host, self.user, self.port = self["hostname"], self["user"], int(self["port"])
        self.connect_seconds = int(self["connecttimeout"] or 0) or CONNECT_SECONDS

    def __getitem__(self, key: str) -> str:
        value = next(iter(self._values[key]), "")
        return "" if value == "none" else value

    def paths(self, key: str) -> list[str]:
        return [os.path.expanduser(self._expand(value)) for value in self._values[key]]

    def path_list(self, key: str) -> list[str]:
        """`ssh -G` joins these with spaces, and quotes none."""
        return [os.path.expanduser(each) for each in re.split(r" (?=[/~])", self._expand(self[key])) if each]

    @property
    def agent(self) -> str | None:
        stated = next(iter(self._values["identityagent"]), "SSH_AUTH_SOCK")
        if stated == "SSH_AUTH_SOCK" or stated.startswith("$"):
            return os.environ.get(stated.strip("${}"))
        return None if stated == "none" else os.path.expanduser(self._expand(stated))

    @property
    def known_as(self) -> str:
        return self["hostkeyalias"] or (self.host if self.port == 22 else f"[{self.host}]:{self.port}")

    @property
    def proxy(self) -> list[str] | None:
        """A command whose stdin and stdout lead to the host. Jumps go through OpenSSH, as they do for the user."""
        if self["proxyjump"]:
            *earlier, last = self["proxyjump"].split(",")
            hops = ["-J", ",".join(earlier)] if earlier else []
            options = ["-o", "BatchMode=yes", "-o", f"ConnectTimeout={self.connect_seconds}"]
            return [
                *self._ssh,
                *hops,
                *options,
                "-W",
                f"[{self.host}]:{self.port}",
                "ssh://" + last.removeprefix("ssh://"),
            ]
        return ["/bin/sh", "-c", "exec " + self._expand(self["proxycommand"])] if self["proxycommand"] else None

    @property
    def login_command(self) -> str:
        return shlex.join([*self._ssh, *(["-p", str(self.port)] * (self.port != 22)), f"{self.user}@{self._alias}"])

    def _expand(self, text: str) -> str:
        if "%" not in text and "${" not in text:
            return text
        tokens = {"%": "%", "h": self.host, "p": str(self.port), "r": self.user, "n": self._alias}
        tokens |= {"d": os.path.expanduser("~"), "u": getpass.getuser(), "i": str(os.getuid())}
        return os.path.expandvars(re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text))
