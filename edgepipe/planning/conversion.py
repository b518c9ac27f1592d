"""The tasks that make a variant's model of a float one."""

import dataclasses

from edgepipe.engine.task import Output, Task, Value, distinct_id, title_of
from edgepipe.engine.tree import digest_of


def apart(tasks: list[Task], source: Output) -> dict[str, Task]:
    """Runtimes name their tasks by label, and one label may convert several float models. By their old ids."""
    ids: dict[str, str] = {source.task: source.task}
    renamed = {}
    for task in tasks:
        if not ids.keys().isdisjoint(task.dependencies()):
            ids[task.id] = distinct_id(title_of(task.id), digest_of([task.id, source.task]))
        inputs = {name: Output(ids.get(each.task, each.task), each.name) for name, each in task.inputs.items()}
        values = {name: Value(ids.get(each.task, each.task), each.field) for name, each in task.values.items()}
        after = tuple(ids.get(each, each) for each in task.after)
        renamed[task.id] = dataclasses.replace(
            task, id=ids.get(task.id, task.id), inputs=inputs, values=values, after=after
        )
    return renamed
