"""What ssh and adb have in common."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from edgepipe.errors import UnavailableError

SENT_MTIME = 1_000_000_000
"""Each file gets this time once it is whole, so that a listing shows which are cut short or changed."""

CONNECT_SECONDS = 10

ACCESS = ("ssh_config", "password", "server")
"""The settings that only the host with the link needs."""


class LinkError(UnavailableError):
    """The link dropped, or did not come up. Worth another attempt."""


@dataclass(frozen=True)
class Address:
    """A device's settings from the manifest. They hold secrets, so tasks carry them as a vault token."""

    name: str
    url: str
    ssh_config: str | None = None
    password: str | None = None
    server: str | None = None
    folder: str | None = None
    max_folder_mb: int = 2000
    timeout_seconds: int = 600

    @property
    def text(self) -> str:
        return json.dumps(asdict(self))

    def seconds_for(self, size: int) -> int:
        return self.timeout_seconds * max(1, math.ceil(size / 100e6))

    def __str__(self) -> str:
        return self.url if self.name == self.url else f"{self.name} ({self.url})"


class Upload(NamedTuple):
    path: Path
    size: int
    executable: bool

    @property
    def mode(self) -> int:
        return 0o755 if self.executable else 0o644


class Transport(Protocol):
    """Connected when it is made. Its calls block without limit, until `close` from another thread ends them."""

    def execute(self, script: str, receive: Callable[[bytes], object]) -> int:
        """Feed a script to `sh`, whose stdin then stays open. Both of its output streams go to `receive`."""

    def send(self, folder: str, files: Mapping[str, Upload]) -> None:
        """Write files, by their paths from a folder that exists, in one batch."""

    def close(self) -> None: ...
