"""The probes through which a graph reads its lock file, and what each finished task adds to it."""

import dataclasses
import re
from collections.abc import Iterator

from edgepipe.engine.context import Host, Probe
from edgepipe.engine.keys import ALL_PACKAGES, tool_version
from edgepipe.engine.result import Outcome, Result
from edgepipe.engine.task import Json, Kind, Needs, Output, Task
from edgepipe.engine.tree import Tree, digest_of
from edgepipe.lock import INPUTS, SDKS, TOOLS
from edgepipe.manifest.nodes import Items, Keys, Node, Table, Text, dotted

_LOOK_UP, _NOTE = f"{__name__}:look_up", f"{__name__}:note"
_SHAPING = re.compile(
    r"(preprocess(?!\.function)|quantize|runtimes(?!.*\.plugins)|model\.(inputs|outputs|task|format)).*"
    r"|(calibration|evaluation)\.(count|crops|label_offset)"
)


class Pins(dict[tuple[str, str], Json]):
    def close(self) -> None: ...


def pins_of(host: Host) -> Pins:
    return host.resources.get("pins", Pins)


def pinnable(section: str, name: str, resolver: Task) -> Task:
    """Its value is the lock file's or, where that has none, the value of `resolver`, which only waits."""
    task = {key: getattr(resolver, key) for key in ("id", "function", "params", "hints")}
    params = {"section": section, "name": name, "resolver": task}
    return Task(f"look up: {resolver.id}", _LOOK_UP, Kind.PROBE, params, after=resolver.after)


def look_up(probe: Probe) -> Result:
    if (pinned := pins_of(probe.host).get((probe.params["section"], probe.params["name"]))) is not None:
        return Result(value=pinned)
    return Result(then=(Task(**probe.params["resolver"], needs=Needs(cores=0), keyed_on_code=False, shared=False),))


def noting(place: str, files: Output) -> Task:
    """Puts an input's digest into the lock file and the provenance."""
    return Task(f"note {place}", _NOTE, Kind.PROBE, {"place": place}, inputs={"files": files})


def noting_settings(node: Node, keys: Keys = ()) -> Iterator[Task]:
    """Those that come from the environment and change a model's answers. Git has the others."""
    if (
        isinstance(node, Text)
        and node != node.written
        and _SHAPING.fullmatch(place := dotted(keys))
        and "/" not in node
    ):
        yield Task(f"note {place}", _NOTE, Kind.PROBE, {"place": place, "digest": digest_of(str(node))})
    elif isinstance(node, Table | Items) and keys != ("steps",):
        for key, child in node.items() if isinstance(node, Table) else enumerate(node):
            yield from noting_settings(child, (*keys, key))


def note(probe: Probe) -> Result:
    return Result(value=probe.params.get("digest") or _content(probe.inputs["files"]))


def _content(tree: Tree) -> str:
    """The same in every clone: without the folder's own name, modes, and hidden files such as .DS_Store."""
    files = {name.removeprefix(tree.root): blob.digest for name, blob in tree.files.items()}
    kept = {name: digest for name, digest in files.items() if "/." not in name}
    return tree.content_digest if tree.is_file else digest_of(kept)


@dataclasses.dataclass(frozen=True)
class Entry:
    section: str
    name: str
    value: Json


def entries_of(outcome: Outcome) -> Iterator[Entry]:
    task, value = outcome.task, outcome.result.value
    if not outcome.succeeded:
        return
    yield from (Entry(TOOLS, tool, tool_version(tool)) for tool in task.needs.tools if tool != ALL_PACKAGES)
    if task.function == _NOTE:
        yield Entry(INPUTS, task.params["place"], value)
    elif task.function == _LOOK_UP and value is not None:
        yield Entry(task.params["section"], task.params["name"], value)
    elif "sdk place" in task.hints and task.params.get("sdk") and "runtime" in task.params:
        yield Entry(SDKS, task.params["runtime"], str(task.params["sdk"]["version"]))
    elif task.function.endswith(":prepare_sdk"):
        platform = "{os}-{arch}".format_map(task.params["platform"])
        yield Entry(SDKS, f"{task.params['runtime']} for {platform}", _content(outcome.result.outputs["lib"]))
