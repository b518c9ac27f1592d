"""Loads the user's own functions."""

import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Callable
from typing import Any

from edgepipe.engine.context import Context
from edgepipe.errors import InputError, unknown


def load_function(context: Context, input_name: str, function_name: str) -> Callable[..., Any]:
    """A function from a copy of its file. What it raises becomes an InputError that gives the line."""
    path = context.copy(input_name)

    def guarded(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (Exception, SystemExit) as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            hint = "; it can import installed packages, but not files beside it" * isinstance(
                error, ModuleNotFoundError
            )
            where = f"{path.name}:{lines[-1]}" if lines else f"{path.name}:{function_name}"
            raise InputError(f"{where}: {type(error).__name__}: {error}{hint}") from None

    loader = importlib.machinery.SourceFileLoader(f"edgepipe_user_{len(sys.modules)}", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    guarded(loader.exec_module, module)
    functions = {name: value for name, value in vars(module).items() if callable(value)}
    if function_name not in functions:
        raise InputError(f"{path.name}: {unknown('function', function_name, functions)}")
    return lambda *arguments: guarded(functions[function_name], *arguments)
