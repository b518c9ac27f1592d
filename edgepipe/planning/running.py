"""The tasks that run a model on a device."""

import dataclasses
from dataclasses import dataclass

from edgepipe.engine.task import Json, Kind, Needs, Output, Process, Task, Value
from edgepipe.measure.configure import DEFAULT_THREADS
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.runtimes.registry import runtime_named


@dataclass(frozen=True)
class Placement:
    """A model on a device, with all that each of its runs shares."""

    name: str
    configure: str
    model: Output
    needs: Needs

    def task(
        self, verb: str, function: str, process: Process, inputs: dict[str, Output], after: tuple[str, ...] = ()
    ) -> Task:
        return Task(
            f"{verb} {self.name}",
            f"edgepipe.measure.{function}",
            inputs={"model": self.model, **inputs},
            values={"configured": Value(self.configure), "signature": Value(MODEL)},
            after=after,
            needs=dataclasses.replace(self.needs, process=process),
        )

    def inference(self, samples: str, after: tuple[str, ...] = ()) -> Task:
        return self.task("run", "jobs:infer", Process.COORDINATOR, {"samples": Output(samples)}, after)


def plan_device(builder: Builder, task_id: str, name: str, url: str, after: tuple[str, ...] = ()) -> str:
    params = {"name": name, "url": builder.vault.conceal(url)}
    return builder.add(Task(task_id, "edgepipe.devices.connect:probe_device", Kind.PROBE, params, after=after))


def place(
    builder: Builder, name: str, model: Output, device: str, settings: Json, after: tuple[str, ...] = ()
) -> Placement:
    """`device` is its probe. `settings` has a runtime, backend, precision, threads, cores and options."""
    configure = Task(
        f"configure {name}",
        "edgepipe.measure.configure:configure",
        Kind.PROBE,
        settings,
        values={"facts": Value(device)},
        after=after,
    )
    needs = Needs(
        cores=settings["threads"] or DEFAULT_THREADS,
        memory_mb=200,
        copies={"model": 4},
        tools=(runtime_named(settings["runtime"]).package, "numpy"),
        device=builder.tasks[device].params["url"],
    )
    return Placement(name, builder.add(configure), model, needs)
