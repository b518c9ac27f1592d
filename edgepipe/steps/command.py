"""A step's `run` line: a Jinja template whose values are quoted for the shell."""

import functools
import shlex
from collections.abc import Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING

from edgepipe.errors import InputError, unknown

if TYPE_CHECKING:
    import jinja2

_NAMES = ("inputs", "outputs", "python")


def _quote(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise InputError("{{ … }} must give one path or word, as {{ inputs.NAME }} does")
    return shlex.quote(str(value))


@functools.cache
def _environment() -> "jinja2.Environment":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    # Only {{ }} is special: {# and {% belong to the shell, as in ${#name} and printf '{%s}'.
    return ImmutableSandboxedEnvironment(
        undefined=StrictUndefined,
        finalize=_quote,
        keep_trailing_newline=True,
        block_start_string="\0{%",
        comment_start_string="\0{#",
    )


@functools.cache
def _references(command: str) -> list[tuple[str, str | None]] | str:
    """The names that a command uses and the keys that it takes from them, or its syntax error."""
    from jinja2 import TemplateSyntaxError, nodes

    try:
        template = _environment().parse(command)
    except TemplateSyntaxError as error:
        return f"{error.message} in {{{{ … }}}}, on line {error.lineno} of the command"
    found: list[tuple[str, str | None]] = []
    for node in template.find_all((nodes.Name, nodes.Getattr, nodes.Getitem)):
        if isinstance(node, nodes.Name):
            found.append((node.name, None))
        elif isinstance(node, nodes.Getattr) and isinstance(node.node, nodes.Name):
            found.append((node.node.name, node.attr))
        elif (
            isinstance(node, nodes.Getitem) and isinstance(node.node, nodes.Name) and isinstance(node.arg, nodes.Const)
        ):
            found.append((node.node.name, str(node.arg.value)))
    return found


def command_problems(command: str, declared: Mapping[str, Collection[str]]) -> Iterator[str]:
    references = _references(command)
    if isinstance(references, str):
        yield references
        return
    for name, key in references:
        if name not in _NAMES and key is None:
            yield unknown("name in {{ … }}", name, _NAMES)
        elif name in declared and key is not None and key not in declared[name]:
            dashed = [each for each in declared[name] if each.startswith((f"{key}-", f"{key}."))]
            yield f"write {name}['{dashed[0]}']" if dashed else unknown(name.removesuffix("s"), key, declared[name])


@functools.cache
def _compiled(command: str) -> "jinja2.Template":
    return _environment().from_string(command)


def render_command(command: str, inputs: dict[str, str], outputs: dict[str, str], python: str) -> str:
    from jinja2 import TemplateError

    try:
        # Namespaces, because on a dict `inputs.values` would find the method.
        spaces = {"inputs": SimpleNamespace(**inputs), "outputs": SimpleNamespace(**outputs)}
        return _compiled(command).render(python=python, **spaces)
    except (TemplateError, TypeError) as error:
        raise InputError(f"cannot fill in the command: {error}") from None
