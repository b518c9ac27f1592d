"""The schema for editors, and docs/reference.md, which is written from it."""

import collections
import json
import re
from collections.abc import Iterator

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from edgepipe.engine.task import Json
from edgepipe.manifest.pipeline import Pipeline
from edgepipe.manifest.schema import Manifest
from edgepipe.runtimes.registry import runtime_named, runtime_names

_INTRODUCTION = """# Reference

Every key of a [manifest](manifest.md), of a [pipeline](pipelines.md) and of each runtime's `options`.
`edgepipe schema --markdown` writes this page, so change the schema instead. `NAME` stands for a name of your choice,
and a source has one of [these forms](manifest.md#sources).
"""
_SOURCE = {"$ref": "#/$defs/_PinnedSource"}
_TYPES = {"string": "text", "boolean": "true or false", "integer": "integer", "number": "number"}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}


def editor_schema() -> Json:
    """For a manifest or a pipeline, whichever the file is."""
    _, schema = models_json_schema([(Manifest, "validation"), (Pipeline, "validation")])
    del schema["$defs"]["Pipeline"]["required"]  # it may come from `extends`
    own_keys = [key for key in Pipeline.model_fields if key not in Manifest.model_fields]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "if": {"anyOf": [{"required": [key]} for key in own_keys]},
        "then": {"$ref": "#/$defs/Pipeline"},
        "else": {"$ref": "#/$defs/Manifest"},
        **schema,
    }


def reference_page() -> str:
    headings: dict[str, str] = {}
    parts = [
        _INTRODUCTION,
        *_Tables(Manifest, headings).under("Manifest"),
        *_Tables(Pipeline, headings).under("Pipeline"),
    ]
    for name in runtime_names():
        parts += _Tables(runtime_named(name).options, {}).under(f"Options of {name}", f"{name}.options.")
    return "\n".join(parts)


class _Tables:
    """One for each section. A section that comes up again is linked to."""

    def __init__(self, model: type[BaseModel], headings: dict[str, str]) -> None:
        self._schema, self._headings = model.model_json_schema(), headings
        self._waiting = collections.deque[tuple[str, Json]]()

    def under(self, heading: str, prefix: str = "") -> Iterator[str]:
        yield self._table(f"## {heading}", self._schema, prefix)
        while self._waiting:
            path, section = self._waiting.popleft()
            later, self._waiting = self._waiting, collections.deque()
            yield self._table(f"### {path}", section, f"{path}.")
            self._waiting += later

    def _table(self, heading: str, section: Json, prefix: str) -> str:
        rows = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
        for key, field in section["properties"].items():
            default = "required" if key in section.get("required", ()) else _shown(field.get("default"))
            cells = (f"`{key}`", self._type(field, prefix + key), default, field.get("description", ""))
            rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        return "\n".join([heading, "", *(rows if section["properties"] else ["It has none."]), ""])

    def _type(self, field: Json, path: str) -> str:
        if _SOURCE in field.get("anyOf", ()):
            return "source"
        if "anyOf" in field:
            return self._choice([each for each in field["anyOf"] if each.get("type") != "null"], path)
        if "$ref" in field:
            return self._link(field["$ref"].rpartition("/")[2], path)
        if "enum" in field:
            return ", ".join(f"`{value}`" for value in field["enum"])
        if "prefixItems" in field:
            return f"[{', '.join(self._type(each, path) for each in field['prefixItems'])}]"
        if field.get("type") == "array":
            return f"list of {self._type(field['items'], path)}"
        if field.get("type") == "object":
            values = field.get("additionalProperties")
            return f"NAME: {self._type(values, f'{path}.NAME')}" if isinstance(values, dict) else "mapping"
        bounds = ", ".join(f"{sign} {field[key]:g}" for key, sign in _BOUNDS.items() if key in field)
        return f"{_TYPES.get(field.get('type'), 'any')} {bounds}".strip()

    def _choice(self, forms: list[Json], path: str) -> str:
        full = forms[0]
        if forms[1:] == [full.get("items")]:
            return f"one or a list of {self._type(forms[1], path)}"
        if forms[1:] == [full.get("additionalProperties")]:
            return f"{self._type(forms[1], path)}; or those by NAME"
        if "$ref" in full and len(forms) == 2:
            keys = self._schema["$defs"][full["$ref"].rpartition("/")[2]]["properties"]
            if short := [f"`{key}`" for key, field in keys.items() if field in (forms[1], *forms[1].get("anyOf", ()))]:
                return f"{self._type(full, path)}, or just its {' or '.join(short)}"
        return " or ".join(dict.fromkeys(self._type(each, path) for each in forms))

    def _link(self, section: str, path: str) -> str:
        if section not in self._headings:
            self._headings[section] = path
            self._waiting.append((path, self._schema["$defs"][section]))
        anchor = re.sub(r"[^\w-]", "", self._headings[section].lower())
        return f"[section](#{anchor})"


def _shown(default: Json) -> str:
    if default in (None, [], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"
