"""How close one output is to the reference."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Likeness:
    fault: str | None  # a wrong shape, or NaN
    discrete: bool  # integers that name things, so that being near is worth nothing
    cosine: float
    centered_cosine: float | None  # None where the reference barely varies
    channel_cosine: float | None
    channels: str | None  # which of them scored that
    error: float  # the norm of the difference, over that of the reference
    variation: float  # the reference's spread over samples, over its norm
    agreement: float | None  # on the top class; for a discrete output, on each value
    confident: int
    confident_agreement: float | None
