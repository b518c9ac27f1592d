"""What `profile` prints."""

from collections.abc import Iterator, Sequence

import click

from edgepipe.cli.output import printable, table
from edgepipe.cli.summary import summary
from edgepipe.profiling.document import PROFILE_FILE, Layer, Profile, TypeTotal, VariantProfile
from edgepipe.results.document import Status, VariantResult

_HALF_A_NAME = 30
_DOUBTS = {
    "emulated": "emulated: these times say nothing of real hardware",
    "throttled": "throttled: the device had slowed itself down",
    "disturbed": "disturbed: other programs held it up, so times are too long and shares may be off",
}


def profile_summary(profile: Profile, top: int) -> str:
    pairs = zip(profile.variants, profile.run.variants, strict=True)
    parts = ["\n".join(_variant(each, result, top)) for each, result in pairs if result.status is not Status.SKIPPED]
    return "\n".join(["", "\n\n".join(parts), summary(profile.run), f"Profile: {profile.run.run_dir}/{PROFILE_FILE}"])


def _variant(profile: VariantProfile, result: VariantResult, top: int) -> Iterator[str]:
    yield click.style(profile.id, bold=True)
    if profile.why_none:
        yield f"No profile: {printable(profile.why_none)}."
        return
    yield _totals(profile, result)
    if profile.note:
        yield f"Note: {profile.note}."
    yield from (click.style(text, fg="yellow") for doubt, text in _DOUBTS.items() if getattr(profile, doubt))
    if result.status is Status.UNCHECKED:
        yield click.style("unchecked: nothing has proved its answers right", fg="yellow")
    slowest = sorted(profile.layers, key=lambda layer: -(layer.share or 0))[:top]
    heading = f"slowest {len(slowest)} layers" if len(slowest) < len(profile.layers) else "layer"
    layers = [[_short(each.name), each.type or "-", each.where, str(each.calls), *_figures(each)] for each in slowest]
    yield "\n" + _table([heading, "type", "where", "calls", "time", "share"], layers, "<<<>>>")
    if types := [[each.type, each.where, str(each.layers), *_figures(each)] for each in profile.types]:
        yield "\n" + _table(["type", "where", "layers", "time", "share"], types, "<<>>>")


def _totals(profile: VariantProfile, result: VariantResult) -> str:
    total = " and ".join(_time(time, unit) for unit, time in profile.totals.items())
    text = f"{len(profile.layers)} layers add up to {total}."
    if profile.profiled_run_ms is not None and (latency := result.latency_ms):
        plain = "at most " * latency.is_upper_bound + _time(latency.median, "ms")
        text += f" A run takes {_time(profile.profiled_run_ms, 'ms')} with the profiler, and {plain} without."
    return text


def _short(name: str) -> str:
    """A converter may join the names of all that it fused."""
    return name if len(name) <= 2 * _HALF_A_NAME else f"{name[:_HALF_A_NAME]}…{name[-_HALF_A_NAME:]}"


def _time(time: float, unit: str) -> str:
    return f"{time:.3f} ms" if unit == "ms" else f"{time:,.0f} {unit}"


def _figures(part: Layer | TypeTotal) -> tuple[str, str]:
    return _time(part.time, part.unit), "-" if part.share is None else f"{part.share:.1%}"


def _table(header: Sequence[str], rows: list[list[str]], align: str) -> str:
    cells = ([printable(cell).replace("\n", " ") for cell in row] for row in rows)
    return table([[click.style(each, bold=True) for each in header], *cells], align)
