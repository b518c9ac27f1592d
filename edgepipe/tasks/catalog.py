"""What the coordinator knows of the tasks, without importing numpy."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class TaskKind:
    decoder: str  # "module:class"
    labelled: tuple[str, ...] = ()  # the metrics that need labels
    against_float: dict[str, dict[str, float]] = field(default_factory=dict)  # the others, each with its default gate

    @property
    def gives_places(self) -> bool:
        """Points or boxes in the photo, which are what can be scored without labels."""
        return bool(self.against_float)

    @property
    def metrics(self) -> tuple[str, ...]:
        return (*self.labelled, *self.against_float)


TASKS = {
    "raw": TaskKind(f"{__package__}.raw:Raw"),
    "classification": TaskKind(f"{__package__}.classification:Classification", ("top1", "top5")),
    "landmarks": TaskKind(f"{__package__}.landmarks:Landmarks", ("nme",), {"nme_vs_float": {"max": 0.02}}),
    "detection": TaskKind(
        f"{__package__}.detection:Detection",
        ("map", "map50"),
        {"map_vs_float": {"min": 0.6}, "map50_vs_float": {"min": 0.85}},
    ),
}
LOWER_IS_BETTER = frozenset(TASKS["landmarks"].metrics)
HIGHER_IS_BETTER = frozenset(metric for kind in TASKS.values() for metric in kind.metrics) - LOWER_IS_BETTER
