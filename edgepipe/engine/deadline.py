"""A limit on wall-clock time, for calls whose own timeouts limit only silence."""

import threading
from collections.abc import Callable
from typing import Self


class Deadline:
    """`abort` is called from another thread, and must make the blocked call return."""

    def __init__(self, seconds: float | None, abort: Callable[[], object]) -> None:
        self._seconds, self._abort = seconds, abort
        self._timer = threading.Timer(seconds or 0, self._expire)
        self._timer.daemon = True
        self.passed = False

    def __enter__(self) -> Self:
        if self._seconds is not None:
            self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def message(self, what: str) -> str:
        return f"{what} was stopped after {self._seconds:g} s; if it needs longer, raise the device's timeout_seconds"

    def _expire(self) -> None:
        self.passed = True
        self._abort()
