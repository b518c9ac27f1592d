"""What the tasks of one run share, such as a connection."""

import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> None: ...


R = TypeVar("R", bound=Closable)


class Resources:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: dict[str, Any] = {}

    def get(self, name: str, make: Callable[[], R]) -> R:
        with self._lock:
            if name not in self._held:
                self._held[name] = make()
            resource: R = self._held[name]
            return resource

    def close(self) -> None:
        with self._lock:
            for resource in self._held.values():
                resource.close()
