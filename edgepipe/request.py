"""What a command that takes a manifest is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgepipe.engine.observer import Observer


@dataclass(frozen=True)
class Request:
    path: Path
    settings: Sequence[str] = ()  # KEY=VALUE
    only: Sequence[str] = ()
    out: Path = Path("results")
    jobs: int | None = None
    locked: bool = False
    cluster: str | None = None
    observer: "Observer | None" = field(default=None, compare=False)
