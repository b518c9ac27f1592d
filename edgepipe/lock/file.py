"""NAME.lock. Releases must go on reading every format that an earlier one wrote."""

import re
from pathlib import Path

import yaml

from edgepipe.engine.task import Json
from edgepipe.errors import InputError
from edgepipe.lock import COMMIT, PACKAGES, REVISIONS, SECTIONS
from edgepipe.manifest.nodes import Problem
from edgepipe.manifest.parser import parse_file
from edgepipe.manifest.variables import as_written
from edgepipe.results.files import write_text

FORMAT = 1

Entries = dict[tuple[str, str], Json]
"""By section and name. Those of `packages` are lists of requirements, and the others are text."""

_HEADER = "# Written by edgepipe. Keep it in git; `edgepipe run --locked` refuses what differs from it.\n"
_PIN = re.compile(r"[A-Za-z0-9][\w.\[\],-]*==[\w.+!]+")


def lock_path(manifest: Path) -> Path:
    return manifest.with_suffix(".lock")


def read_lock(path: Path) -> Entries | None:
    if not path.exists():
        return None
    remedy = "restore it from git, or delete it and run again"
    repeats: list[Problem] = []
    try:
        data: Json = as_written(parse_file(path, repeats))
    except InputError as error:
        raise InputError(f"{error}\n{path} is damaged, perhaps by a merge; {remedy}") from None
    if repeats:
        raise InputError(f"{repeats[0]}\n{path} is damaged, perhaps by a merge; {remedy}")
    if not (isinstance(data, dict) and re.fullmatch(r"[1-9]\d*", str(data.get("format")))):
        raise InputError(f"{path} is not a lock file of edgepipe's; {remedy}. If it is yours, rename the manifest")
    if int(data["format"]) > FORMAT:
        raise InputError(f"{path} has format {data['format']}, from a later edgepipe; upgrade this one")
    entries: Entries = {}
    for section in SECTIONS:
        found = data.get(section) or {}
        if not (isinstance(found, dict) and all(_is_sound(section, value) for value in found.values())):
            raise InputError(f"{path}: its {section} are damaged; {remedy}")
        entries |= {(section, name): value for name, value in found.items()}
    return entries


def _is_sound(section: str, value: Json) -> bool:
    if section == PACKAGES:  # they reach an installer's command line
        return isinstance(value, list) and all(isinstance(each, str) and _PIN.fullmatch(each) for each in value)
    return isinstance(value, str) and (section != REVISIONS or bool(COMMIT.fullmatch(value)))


def write_lock(path: Path, entries: Entries) -> None:
    data: Json = {"format": FORMAT}
    for (section, name), value in entries.items():
        if _is_sound(section, value):
            data.setdefault(section, {})[name] = value
    write_text(path, _HEADER + yaml.dump(data, Dumper=yaml.CSafeDumper, width=1000, allow_unicode=True))
