"""The `regression` and `schedule` sections."""

import re
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, ByteSize, Field

from edgepipe.manifest.fields import Section, Share, matching, stands_for
from edgepipe.manifest.layers import SHORT_FORMS

if TYPE_CHECKING:
    from cronsim import CronSim

_VALUE = r"(\d+|[A-Za-z]{3})"
_TERM = rf"(\*|{_VALUE}-{_VALUE})(/\d+)?|{_VALUE}"  # what cron, systemd and GitHub can all express


class Regression(Section):
    enabled: bool = Field(True, description="False gives no verdicts.")
    min_change: float = Field(0.05, gt=0, description="The least change of latency that counts, as a share.")
    min_change_ms: float = Field(0.02, ge=0, description="The same in milliseconds. A change must pass both.")
    false_alarms: float = Field(0.01, ge=1e-6, le=0.2, description="The share of runs that may alarm by chance.")
    window: int = Field(30, ge=1, le=100, description="How many earlier runs make the rolling baseline.")
    max_cosine_drop: Share = Field(0.005, description="From the last accepted run, and from the pinned one.")
    max_agreement_drop: Share = Field(0.03, description="The same. Two samples never count.")
    max_metric_drop: float = Field(0.02, ge=0, description="As a share of the baseline's score.")


def times_of(cron: str) -> "CronSim":
    from cronsim import CronSim

    return CronSim(cron, datetime.now())


def _cron(given: str) -> str:
    from cronsim import CronSimError

    if clock := re.fullmatch(r"(\d\d?):(\d\d)", given):
        given = f"{int(clock[2])} {int(clock[1])} * * *"
    fields = given.split()
    if len(fields) != 5 or not all(re.fullmatch(_TERM, term) for field in fields for term in field.split(",")):
        raise ValueError('expected a time, such as "02:30", or the five fields of cron, such as "30 2 * * mon-fri"')
    try:
        times_of(given)
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()} in {given}") from None
    return " ".join(fields)


class Schedule(Section):
    cron: Annotated[str, AfterValidator(_cron)] = Field(
        "0 2 * * *", description="The five fields of cron, or a time of day such as 02:00."
    )
    max_cache: ByteSize = Field(ByteSize(20_000_000_000), description="An unattended run prunes the cache to this.")
    webhook: Annotated[str, matching(r"(?s)https?://\S+|.*\$\{.*|", "a URL")] | None = Field(
        None, description="An unattended run posts its summary there. Write it as ${NAME}, since it is a secret."
    )


ScheduleField = Annotated[Schedule, stands_for(SHORT_FORMS["schedule",])]
