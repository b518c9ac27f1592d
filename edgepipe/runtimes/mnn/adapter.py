import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import MNN
import numpy as np

from edgepipe.runner.adapter import Call, RunnerError, Setup
from edgepipe.runner.tensors import Array, Sample

_FORWARD_TYPES = {"cpu": 0, "metal": 1, "cuda": 2, "opencl": 3, "vulkan": 7}
_LEVELS = {"normal": 0, "high": 1, "low": 2}
_GPU_TUNING_WIDE = 4  # on a GPU, numThread is a mask of modes
_TYPES = {"float32": MNN.expr.float, "int32": MNN.expr.int, "uint8": MNN.expr.uint8, "int8": MNN.expr.int8}


def _narrowed(name: str, array: Array) -> Array:
    """MNN has no 64-bit or boolean tensors."""
    if array.dtype.name in _TYPES:
        return array
    narrow = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
    if array.dtype.kind != "f" and not np.array_equal(narrow, array):
        raise RunnerError(f"input {name} holds values past 32 bits, which MNN cannot take")
    return narrow


class MnnAdapter:
    """Uses the Module API, which also runs models with branches and loops."""

    version: ClassVar[str] = MNN.version()

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.settings: dict[str, Any] = {
            "backend": setup.backend,
            "precision": "low" if setup.precision == "fp16" else "high",
            **setup.options,
        }
        self._config = {
            "backend": _FORWARD_TYPES[setup.backend],
            "numThread": setup.threads if setup.backend == "cpu" else _GPU_TUNING_WIDE,
            **{key: _LEVELS[self.settings[key]] for key in ("precision", "power", "memory")},
        }
        if setup.backend != "cpu" and not MNN.Interpreter.createRuntime((self._config,))[1][0]:
            raise RunnerError(
                f"MNN has no {setup.backend} backend here, and would run on the CPU; "
                "install its driver and a build of MNN that has it, or use backend: cpu"
            )
        self._runtime = MNN.nn.create_runtime_manager((self._config,))
        if setup.backend != "cpu":
            self._runtime.set_cache(setup.state)
        try:
            # With fixed shapes MNN is no faster, and gives stale answers from a branch.
            self._module = MNN.nn.load_module_from_file(
                setup.model, setup.inputs, setup.outputs, runtime_manager=self._runtime, shape_mutable=True
            )
        except Exception:
            raise RunnerError("MNN cannot load the model") from None
        self._inputs: list[Any] = []
        self._packed: list[bool] = []
        self._runs: list[list[Call]] = []
        self.backend_used = setup.backend

    def bind(self, sample: Sample) -> Callable[[], list[Array]]:
        expr, forward, expected = MNN.expr, self._module.forward, len(self._setup.outputs)
        arrays = [_narrowed(name, sample[name]) for name in self._setup.inputs]
        if self._setup.profile and (profiled := self._bind_profiled(arrays)):
            return profiled
        if not self._inputs:
            for each, own in zip(arrays, self._module.get_info()["inputs"], strict=True):
                order = expr.NHWC if own.data_format == expr.NHWC else expr.NCHW
                self._inputs.append(expr.placeholder(list(each.shape), order, _TYPES[each.dtype.name]))
                # MNN takes an input in another order than the model's without a word, and misreads it.
                self._packed.append(own.data_format == expr.NC4HW4)
        feeds = list(zip(self._inputs, arrays, self._packed, strict=True))

        def infer() -> list[Array]:
            inputs = []
            for variable, array, packed in feeds:
                variable.write(array)
                inputs.append(expr.convert(variable, expr.NC4HW4) if packed else variable)
            outputs = forward(inputs)
            if len(outputs) != expected:
                raise RunnerError("MNN loaded the model, but cannot run it")
            return [_read(output) for output in outputs]

        return infer

    def _bind_profiled(self, arrays: list[Array]) -> Callable[[], list[Array]] | None:
        """Only the Session API calls back around each command. It cannot run branches, loops or open shapes."""
        interpreter, clock = MNN.Interpreter(self._setup.model), time.perf_counter_ns
        try:
            session = interpreter.createSession(self._config)
            inputs = [interpreter.getSessionInput(session, name) for name in self._setup.inputs]
            for tensor, array in zip(inputs, arrays, strict=True):
                interpreter.resizeTensor(tensor, array.shape)
            interpreter.resizeSession(session)
            outputs = [interpreter.getSessionOutput(session, name) for name in self._setup.outputs]
        except Exception:
            return None
        if interpreter.runSession(session):
            return None
        started = 0

        def before(tensors: Any, op: Any) -> bool:
            nonlocal started
            started = clock()
            return True

        def after(tensors: Any, op: Any) -> bool:
            elapsed = clock() - started
            self._runs[-1].append((op.getName(), op.getType(), self.backend_used, elapsed / 1e6))
            return True

        feeds = [(tensor, _on_host(tensor), array) for tensor, array in zip(inputs, arrays, strict=True)]
        for _, host, array in feeds:
            host.getNumpyData()[...] = array

        def infer() -> list[Array]:
            for tensor, host, _ in feeds:
                tensor.copyFromHostTensor(host)
            self._runs.append([])
            if interpreter.runSessionWithCallBackInfo(session, before, after):
                raise RunnerError("MNN loaded the model, but cannot run it")
            return [host.getNumpyData().copy() for host in map(_on_host, outputs)]

        return infer

    def profile(self) -> Any:
        return self._runs or None

    def save_state(self) -> None:
        if self._setup.backend != "cpu" and self._inputs:
            self._runtime.update_cache()

    def trace(self, sample: Sample, folder: Path) -> None:
        """Only the Session API names its commands."""
        del self._module
        interpreter = MNN.Interpreter(self._setup.model)
        try:
            session = interpreter.createSession(self._config)
        except Exception:
            return  # its shapes depend on the data
        commands = []

        def record(tensors: Any, op: Any) -> bool:
            commands.append([op.getName(), op.getType(), op.getFlops()])
            return True

        # Answering False skips the arithmetic, which needs no inputs and tells nothing more.
        if interpreter.runSessionWithCallBackInfo(session, lambda tensors, op: False, record) == 0:
            (folder / "commands.json").write_text(json.dumps(commands))


def _on_host(tensor: Any) -> Any:
    """A copy whose channels are not packed."""
    is_nhwc = tensor.getDimensionType() == MNN.Tensor_DimensionType_Tensorflow
    host = MNN.Tensor(tensor, MNN.Tensor_DimensionType_Tensorflow if is_nhwc else MNN.Tensor_DimensionType_Caffe)
    tensor.copyToHostTensor(host)
    return host


def _read(output: Any) -> Array:
    if output.data_format == MNN.expr.NC4HW4:
        output = MNN.expr.convert(output, MNN.expr.NCHW)
    # `read` gives a view of memory that MNN is about to reuse.
    array: Array = output.read().copy() if output.size else np.empty(output.shape, np.float32)
    return array
