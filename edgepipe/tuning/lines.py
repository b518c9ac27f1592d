"""The manifest's `runtimes` section, for the winners."""

from collections.abc import Sequence

import yaml

from edgepipe.engine.task import Json
from edgepipe.manifest.checks import written_at
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.variables import as_written
from edgepipe.manifest.variants import Variant
from edgepipe.tuning import AXES


class _Unquoted(yaml.SafeDumper):
    """A manifest's values are all text until they are validated, so only one that looks like null needs quotes."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0].endswith(":null")]
        for first, resolvers in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }


def manifest_lines(loaded: Loaded, winners: Sequence[Variant]) -> str:
    alike: dict[tuple[object, ...], list[Variant]] = {}
    for winner in winners:
        alike.setdefault((winner.label, *(getattr(winner, axis) for axis in AXES)), []).append(winner)
    runtimes: Json = {}
    sdks: Json = {}
    for same in alike.values():
        winner = same[0]
        label = winner.label
        while label in runtimes or (label != winner.label and label in loaded.manifest.runtimes):
            label += f"-{winner.device}"
        if label != winner.label and winner.label != winner.runtime and winner.label in loaded.manifest.sdks:
            sdks[label] = as_written(written_at(loaded.nodes, "sdks", winner.label))
        entry: Json = {"runtime": winner.runtime} if label != winner.runtime else {}
        entry |= {axis: str(value) for axis in AXES if (value := getattr(winner, axis))}
        if len(same) < len(loaded.manifest.devices):
            entry["devices"] = [each.device for each in same]
        written: Json = as_written(written_at(loaded.nodes, "runtimes", winner.label)) or {}
        runtimes[label] = entry | {key: written[key] for key in written if key not in (*AXES, "runtime", "devices")}
    sections = {"runtimes": runtimes} | ({"sdks": sdks} if sdks else {})
    return yaml.dump(
        sections, Dumper=_Unquoted, sort_keys=False, default_flow_style=None, width=120, allow_unicode=True
    )
