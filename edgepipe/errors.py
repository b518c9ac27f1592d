"""The errors that users see, and the exit status of each."""

import difflib
from collections.abc import Iterable
from enum import IntEnum

CUT = "end the model before it with `model.outputs`, or use another runtime"
"""The remedy for an operator that a runtime lacks."""


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    GATE_FAILED = 3
    INTERRUPTED = 130


def gravest(codes: Iterable[ExitCode]) -> ExitCode:
    return min(
        codes, key=[ExitCode.BAD_INPUT, ExitCode.FAILED, ExitCode.GATE_FAILED, ExitCode.OK].index, default=ExitCode.OK
    )


class EdgepipeError(Exception):
    """Says where, what, and what to do next. Shown without a traceback."""

    exit_code = ExitCode.FAILED


class InputError(EdgepipeError):
    """The manifest, or a file that it names, is wrong."""

    exit_code = ExitCode.BAD_INPUT


class TaskError(EdgepipeError):
    """A command, a download, a runtime or a device failed."""


class UnavailableError(EdgepipeError):
    """A device, or hardware that a variant needs, is not there."""


class GateError(EdgepipeError):
    """A model ran, and its answers are not good enough."""

    exit_code = ExitCode.GATE_FAILED


class DamagedCacheError(EdgepipeError):
    """A cached file had changed. It has been removed, so running again rebuilds it."""


def some_of(names: Iterable[str], limit: int = 8) -> str:
    """A list short enough for a message."""
    listed = list(names)
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def unknown(kind: str, given: str, choices: Iterable[str]) -> str:
    """A message for a name that does not exist, with the nearest one that does."""
    by_lower = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(given.lower(), by_lower, n=1):
        return f'unknown {kind} "{given}"; did you mean "{by_lower[nearest[0]]}"?'
    choices_hint = f"choose from {some_of(by_lower.values(), 14)}" if by_lower else "there are none"
    return f'unknown {kind} "{given}"; {choices_hint}'
