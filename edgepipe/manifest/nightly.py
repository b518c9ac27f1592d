"""The `regression` and `schedule` sections."""

from edgepipe.manifest.fields import Section


class Regression(Section):
    enabled: bool = True


class Schedule(Section):
    at: str = "02:00"


ScheduleField = Schedule
