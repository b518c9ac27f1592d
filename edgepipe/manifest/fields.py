"""The kinds of value that a manifest holds."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from edgepipe.errors import unknown
from edgepipe.manifest.nodes import Text, text
from edgepipe.sources.source import Source, parse_source, without_credentials

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}
        return {} if given is None else given


class ShortForm:
    """Marks a field that also takes a shorter spelling, which `lengthen` turns into the full one."""

    def __init__(self, lengthen: Callable[[Any], Any], short_schema: Callable[[Any], Any]) -> None:
        self._lengthen, self._short_schema = lengthen, short_schema

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return BeforeValidator(self._lengthen).__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        full = handler(schema)
        return {"anyOf": [full, self._short_schema(handler.resolve_ref_schema(full))]}


def stands_for(key: str) -> ShortForm:
    """A bare value in place of a section means this key of it."""
    return ShortForm(
        lambda given: given if given is None or isinstance(given, dict) else {key: given},
        lambda full: full["properties"][key],
    )


OneOrMore = Annotated[
    list[T],
    Field(min_length=1),
    ShortForm(lambda given: given if isinstance(given, list) else [given], lambda full: full["items"]),
]


def matching(pattern: str, expected: str) -> AfterValidator:
    compiled = re.compile(pattern)

    def check(value: str) -> str:
        if not compiled.fullmatch(value):
            raise ValueError(f'"{value}" is not {expected}')
        return value

    return AfterValidator(check)


# Names become parts of ids and of paths.
Name = Annotated[str, matching(r"\w[\w.+-]{0,99}", "a name; use letters, digits, _ . + and -")]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Cosine = Annotated[float, Field(ge=-1, le=1)]


def name_from(stem: str) -> str:
    return re.sub(r"^\W|[^\w.+-]", "_", stem)[:100]


def _source(given: Any) -> Source:
    sha256 = None
    if isinstance(given, dict):
        if extra := [key for key in given if key not in ("url", "sha256")]:
            raise ValueError(unknown("key", extra[0], ("url", "sha256")))
        given, sha256 = given.get("url"), given.get("sha256")
        if sha256 is not None and not (isinstance(sha256, str) and re.fullmatch(r"[0-9a-fA-F]{64}", sha256)):
            raise ValueError("sha256 must be 64 hexadecimal digits, as `sha256sum` prints them")
    if not isinstance(given, Text) or not given:
        raise ValueError("expected a path or a URL, or {url: …, sha256: …}")
    shown = without_credentials(given.written)
    return parse_source(str(given), given.mark.origin.folder, shown, sha256 and sha256.lower(), str(given.mark))


class _PinnedSource(Section):
    url: str = Field(description="Any source that is one file.")
    sha256: str | None = Field(None, description="As `sha256sum` prints it.")


SourceField = Annotated[Source, PlainValidator(_source, json_schema_input_type=str | _PinnedSource)]


@dataclass(frozen=True)
class Function:
    source: Source
    name: str


def _function(given: Any) -> Function:
    file, _, name = given.rpartition(":") if isinstance(given, Text) else ("", "", "")
    if not (file and name.isidentifier()):
        raise ValueError("expected FILE:FUNCTION, as in prep.py:load")
    return Function(_source(text(file, given.mark, given.written.removesuffix(f":{name}"))), name)


FunctionField = Annotated[Function, PlainValidator(_function, json_schema_input_type=str)]


def _host_path(given: Any) -> str:
    if not isinstance(given, Text) or not given:
        raise ValueError("expected a path")
    return os.path.join(given.mark.origin.folder, os.path.expanduser(given))


HostPath = Annotated[str, PlainValidator(_host_path, json_schema_input_type=str)]
"""Named to a tool, and not read by us."""


def _inner_path(value: str) -> str:
    clean = os.path.normpath(value)
    if Path(clean).is_absolute() or clean.split("/")[0] in (".", ".."):
        raise ValueError("expected a path inside the step's own folder, such as model.onnx")
    return clean + "/" * value.endswith("/")


InnerPath = Annotated[str, AfterValidator(_inner_path)]
