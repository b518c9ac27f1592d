"""How a float model is run on the host."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnxruntime

from edgepipe.errors import InputError


def host_options(plugins: Iterable[Path], threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    for library in plugins:
        try:
            options.register_custom_ops_library(str(library))
        except Exception as error:
            reason = str(error).replace(f"{library.parent}/", "")
            raise InputError(f"ONNX Runtime cannot load the plugin {library.name} on this machine: {reason}") from None
    return options
