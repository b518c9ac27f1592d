"""Runtimes that other distributions add. An entry point names a package that is laid out like one of runtimes/."""

import functools
import importlib.util
from importlib import metadata

from edgepipe.engine.task import Task
from edgepipe.engine.tree import digest_of, digest_of_file, walk
from edgepipe.errors import InputError

GROUP = "edgepipe.runtimes"


@functools.cache
def entry_points() -> metadata.EntryPoints:
    """Nothing is imported until a runtime is asked for."""
    return metadata.entry_points(group=GROUP)


def origin(entry: metadata.EntryPoint) -> str:
    assert entry.dist
    return f"{entry.dist.name} {entry.dist.version}"


def package_of(runtime: str) -> str:
    entry, *others = entry_points().select(name=runtime)
    if others:
        makers = " and ".join(sorted(map(origin, (entry, *others))))
        raise InputError(f"{makers} each add a runtime named {runtime}; uninstall all but one")
    # A whole package, so that no code of its own escapes the cache's keys or stays behind on the host.
    spec = importlib.util.find_spec(entry.value) if entry.value.isidentifier() else None
    if not (spec and spec.origin and spec.submodule_search_locations):
        raise fault(runtime, f'its entry point is "{entry.value}", which is no top-level package with an __init__.py')
    return entry.value


def fault(runtime: str, what: str) -> InputError:
    return InputError(f"the runtime {runtime}, from {origin(entry_points()[runtime])}: {what}; fix or uninstall it")


@functools.cache
def files_of(package: str) -> dict[str, str]:
    """Their paths, by their names from the folder that holds the package."""
    spec = importlib.util.find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    return {name: path for folder in folders for name, path, _ in walk(folder, package)}


def added_code(task: Task) -> dict[str, str]:
    """For a key: a digest of each added package that has the task's function, or that its param `runtime` names."""
    runtime, package = task.params.get("runtime"), task.function.partition(":")[0].partition(".")[0]
    if runtime is None and package == __package__:
        return {}
    used = [each.value for each in entry_points() if each.name == runtime or each.value == package]
    return {f"the code of {each}": _digest(each) for each in used}


@functools.cache
def _digest(package: str) -> str:
    return digest_of({name: digest_of_file(path) for name, path in files_of(package).items()})[:16]
