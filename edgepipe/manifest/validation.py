"""Validates nodes with pydantic, and words its errors for the person who wrote the file."""

import re
import typing
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from edgepipe.errors import unknown
from edgepipe.manifest.nodes import MAX_PROBLEMS, Keys, ManifestError, Problem, Table, Text, problem_at

M = TypeVar("M", bound=BaseModel)

_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "dict_type": "a mapping of `key: value` lines",
    "model_type": "a mapping of `key: value` lines",
    "list_type": "a list, as in [a, b]",
    "tuple_type": "a list, as in [a, b]",
}


def validate(model: type[M], data: object, root: Table, at: Keys = ()) -> tuple[M | None, list[tuple[Keys, Problem]]]:
    """The model, or its problems with the keys of each. `at` is where `data` stands in `root`."""
    try:
        return model.model_validate(data), []
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    is_flood = len(errors) > 2 * MAX_PROBLEMS  # two may be one mistake
    errors = errors[: 2 * MAX_PROBLEMS + 1]
    # A misspelt key is one mistake, not an unknown key and a missing one.
    meant = {(*error["loc"][:-1], _describe(model, error)) for error in errors if error["type"] == "extra_forbidden"}
    found = []
    for error in errors:
        keys = (*at, *error["loc"])
        if error["type"] == "missing" and any(
            each[:-1] == error["loc"][:-1] and str(each[-1]).endswith(f'"{keys[-1]}"?') for each in meant
        ):
            continue
        on_key = error["type"] == "extra_forbidden" or "[key]" in keys
        found.append((keys, problem_at(root, keys, _describe(model, error), on_key)))
    if is_flood:
        raise ManifestError(problem for _, problem in found)
    return None, found


def _describe(model: type[BaseModel], error: ErrorDetails) -> str:
    kind, given, name = error["type"], error["input"], error["loc"][-1] if error["loc"] else ""
    if kind == "extra_forbidden":
        hint = " (YAML needs a space after a colon)" if ":" in str(name) else ""
        return unknown("key", str(name), _section_at(model, error["loc"][:-1]).model_fields) + hint
    if kind == "missing":
        return "needs one more value" if isinstance(name, int) else f'missing key "{name}"'
    if kind == "literal_error" and isinstance(given, Text):
        return unknown("value", given.written, re.findall(r"'([^']*)'", error["ctx"]["expected"]))
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind in ("too_short", "string_too_short"):
        return "cannot be empty"
    expected = f"expected {_EXPECTED[kind]}" if kind in _EXPECTED else error["msg"].replace("Input should", "must")
    found = {"Table": "a mapping", "Items": "a list", "NoneType": "nothing"}.get(type(given).__name__)
    return f'{expected}, not "{given.written}"' if isinstance(given, Text) else f"{expected}, not {found or given}"


def _section_at(model: type[BaseModel], keys: Keys) -> type[BaseModel]:
    skip = 0
    for key in keys:
        if skip:
            skip -= 1
        elif found := _section_in(model.model_fields[str(key)].annotation):
            model, skip = found
    return model


def _section_in(annotation: Any, depth: int = 0) -> tuple[type[BaseModel], int] | None:
    """The section in a field's type, and how many lists or mappings lie around it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation, depth
    depth += typing.get_origin(annotation) in (dict, list)
    return next(filter(None, (_section_in(inner, depth) for inner in typing.get_args(annotation))), None)
