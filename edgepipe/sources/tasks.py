"""The tasks that turn a source into a file tree."""

import dataclasses

from edgepipe.engine.task import Json, Kind, Needs, Output, Task, Value, distinct_id
from edgepipe.engine.tree import digest_of
from edgepipe.engine.vault import Vault
from edgepipe.lock import BESIDE, COMMIT, REVISIONS
from edgepipe.lock.entries import noting, pinnable
from edgepipe.sources.source import Scheme, Source


def step_id(name: str) -> str:
    return f"step {name}"


def source_id(verb: str, source: Source) -> str:
    """Equal sources share their tasks. The title is short, and holds no folder of the host."""
    name = source.shown.rstrip("/").rpartition("/")[2]
    return distinct_id(f"{verb} {name}", digest_of([source.scheme, source.location, source.member, source.sha256]))


def fetch(source: Source, vault: Vault, after: tuple[str, ...] = ()) -> tuple[Output, list[Task]]:
    """Where the source's tree will be, and the tasks that put it there."""
    if source.scheme is Scheme.STEP and not (source.member or source.sha256):
        step, output = source.location.split("/")
        return Output(step_id(step), output), []
    hints = {"source": source.conceal(vault)}
    tasks: list[Task] = []
    match source.scheme:
        case Scheme.PATH:
            tasks.append(
                Task(source_id("read", source), f"{__package__}.local:read", Kind.PROBE, hints=hints, after=after)
            )
        case Scheme.HTTPS | Scheme.HF:
            tasks += _download(source, vault, hints, after)
        case Scheme.PYPI:
            tasks.append(
                Task(
                    f"download {source.location}",
                    f"{__package__}.wheels:unpack_wheel",
                    params={"requirement": source.location},
                    needs=Needs(cores=0),
                    keyed_on_code=False,
                    shared=bool(source.sha256),  # another machine's index may have another wheel of that name
                )
            )
    if source.scheme in (Scheme.PYPI, Scheme.STEP):
        step, _, output = source.location.partition("/")
        whole = Output(tasks[0].id) if tasks else Output(step_id(step), output)
        pick = f"{__package__}.members:pick"
        tasks.append(
            Task(source_id("pick", source), pick, Kind.PROBE, hints=hints, inputs={"whole": whole}, after=after)
        )
    return Output(tasks[-1].id), tasks


def fetch_beside(
    source: Source, relative: str, vault: Vault, step_files: dict[str, Output]
) -> tuple[Output, list[Task]]:
    """Fetch a file that `source` names. A step's other outputs count as lying beside each of them."""
    output, tasks = (step_files[relative], []) if relative in step_files else fetch(source.beside(relative), vault)
    return output, [*tasks, noting(BESIDE + relative, output)]


def _download(source: Source, vault: Vault, hints: Json, after: tuple[str, ...]) -> list[Task]:
    repository, _, revision = source.location.partition("@")
    values, first = {}, []
    if source.scheme is Scheme.HF and not COMMIT.fullmatch(revision):
        name = f"hf://{repository}@{revision or 'main'}"
        if "${" in source.shown:
            name = f"hf://{digest_of(name)[:16]}"  # the lock file must not show a variable's value
        resolver = Task(f"resolve {name}", f"{__package__}.download:find_commit", params={"of": name}, hints=hints)
        first = [pinnable(REVISIONS, name, dataclasses.replace(resolver, after=after))]
        values = {"commit": Value(first[0].id)}
    task = Task(
        source_id("download", source),
        f"{__package__}.download:download",
        # Pinned content is the same wherever it comes from.
        params={
            "content": source.sha256 or vault.conceal(f"{source.location} {source.member}"),
            "name": source.file_name,
        },
        hints=hints,
        values=values,
        after=after,
        needs=Needs(cores=0),
        keyed_on_code=False,
        shared=bool(source.sha256 or (source.scheme is Scheme.HF and not first)),
    )
    return [*first, task]
