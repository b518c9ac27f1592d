"""The tasks that run a model on a device."""

import dataclasses
from dataclasses import dataclass

from edgepipe.engine.task import Json, Kind, Needs, Output, Task, Value
from edgepipe.manifest.variants import Variant
from edgepipe.measure.configure import DEFAULT_THREADS
from edgepipe.models.tasks import MODEL
from edgepipe.planning.builder import Builder
from edgepipe.planning.devices import RunnerTasks


@dataclass(frozen=True)
class Placement:
    """A model on a device, with all that each of its runs shares."""

    name: str
    configure: str
    model: Output
    runner: RunnerTasks
    needs: Needs
    ports: str
    canonical: str  # its value is the signature that samples and answers have on the host

    def task(self, verb: str, function: str, inputs: dict[str, Output], after: tuple[str, ...] = ()) -> Task:
        values = {"configured": Value(self.configure), "signature": Value(self.ports)}
        task = self.runner.task(f"{verb} {self.name}", function, {"model": self.model, **inputs}, values, self.needs)
        return dataclasses.replace(task, after=(*task.after, *after))

    def inference(self, samples: Output, after: tuple[str, ...] = ()) -> Task:
        return self.task("run", "jobs:infer", {"samples": samples}, after)

    def translated(self, builder: Builder, side: str, samples: str) -> Output:
        """Canonical inputs as the model's file takes them, or its outputs as the canonical model gives them."""
        task = Task(
            f"translate {side} of {self.name} from {samples}",
            "edgepipe.measure.ports:plan_translation",
            Kind.PROBE,
            {"side": side, "samples": [samples]},
            inputs={"samples": Output(samples)},
            values={"ports": Value(self.ports), "canonical": Value(self.canonical)},
        )
        return Output(builder.add(task))


def place_variant(
    builder: Builder, variant: Variant, model: Output, runner: RunnerTasks, canonical: str = MODEL
) -> Placement:
    settings = {
        key: getattr(variant, key) for key in ("runtime", "backend", "precision", "threads", "cores", "options")
    }
    name = variant.id if canonical == MODEL else f"the layers of {variant.id}"
    return place(builder, name, model, runner, settings, builder.guard(("runtimes", variant.label)), canonical)


def place(
    builder: Builder,
    name: str,
    model: Output,
    runner: RunnerTasks,
    settings: Json,
    after: tuple[str, ...] = (),
    canonical: str = MODEL,
) -> Placement:
    """`settings` has a runtime, backend, precision, threads, cores and options."""
    assert runner.device.probe
    configure = Task(
        f"configure {name}",
        "edgepipe.measure.configure:configure",
        Kind.PROBE,
        settings,
        values={"facts": Value(runner.device.probe, "facts")},
        after=after,
    )
    needs = Needs(cores=settings["threads"] or DEFAULT_THREADS, memory_mb=200, copies={"model": 4})
    ports = Task(
        f"match the ports of {name}",
        "edgepipe.measure.ports:match_ports",
        Kind.PROBE,
        values={"canonical": Value(canonical), "own": Value(model.task)},
    )
    return Placement(name, builder.add(configure), model, runner, needs, builder.add(ports), canonical)
