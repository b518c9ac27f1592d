"""The user's own steps."""

from edgepipe.engine.keys import ALL_PACKAGES
from edgepipe.engine.task import Needs, Task, Value
from edgepipe.planning.builder import Builder
from edgepipe.sources.tasks import step_id
from edgepipe.steps.environments import resolution


def plan_steps(builder: Builder, everything: bool) -> list[str]:
    """Plans all steps, or only those that the tasks so far read from. Returns their names."""
    builder.steps_read += builder.manifest.steps if everything else []
    planned: set[str] = set()
    for name in builder.steps_read:  # grows as steps read from others
        if name not in planned:
            planned.add(name)
            _plan_step(builder, name)
    return [name for name in builder.manifest.steps if name in planned]


def _plan_step(builder: Builder, name: str) -> None:
    step, values = builder.manifest.steps[name], {}
    after = builder.guard(("steps", name))
    if step.requires:
        values["packages"] = Value(builder.add(resolution(", ".join(step.requires), step.requires)))
    uses_our_packages = "python" in step.run and not step.requires
    builder.add(
        Task(
            step_id(name),
            "edgepipe.steps.shell:run_step",
            params={
                "run": step.run,
                "outputs": step.outputs,
                "env": {key: builder.vault.conceal(value) for key, value in step.env.items()},
            },
            inputs={key: builder.source(("steps", name, "inputs", key), each) for key, each in step.inputs.items()},
            values=values,
            after=after,
            needs=Needs(cores=step.cores, memory_mb=step.memory_mb, tools=(ALL_PACKAGES,) * uses_our_packages),
            cache=step.cache,
        )
    )
