import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import ai_edge_litert
import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import CpuOptions, GpuOptions, Options
from ai_edge_litert.tensor_buffer import TensorBuffer

from edgepipe.runner.adapter import RunnerError, Setup
from edgepipe.runner.tensors import Array, Sample

_FORCE_FP16 = 4  # among XNNPACK's flags
_ROOM = 1 << 26  # bytes for an output whose size only a run can tell
_NO_GPU = "; it has no driver for this GPU, or the GPU lacks an operator, as the log says. Or use backend: cpu"


class LiteRtAdapter:
    version: ClassVar[str] = ai_edge_litert.__version__

    def __init__(self, setup: Setup) -> None:
        self._setup, on_gpu, is_half = setup, setup.backend == "gpu", setup.precision == "fp16"
        self.settings: dict[str, Any] = {"accelerator": setup.backend, "precision": "fp16" if is_half else "fp32"}
        if on_gpu:  # alone, since with the CPU beside it LiteRT falls back without a word
            options = Options(HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=not is_half))
        else:
            cpu = CpuOptions(setup.threads, xnnpack_flags=_FORCE_FP16 if is_half else None)
            options = Options(HardwareAccelerator.CPU, cpu_options=cpu)
        try:
            model = self._model = CompiledModel.from_file(setup.model, options=options)
            self._inputs, self._outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        except RuntimeError as error:
            raise RunnerError(f"LiteRT cannot load the model: {error}{_NO_GPU * on_gpu}") from None
        if on_gpu and not model.is_non_cpu_fully_accelerated():
            raise RunnerError(f"LiteRT would run a part of the model on the CPU{_NO_GPU}")
        self._key = model.get_signature_by_index(0)["key"]
        self._input_names = [each["name"] for each in self._details("inputs")]
        names = [each["name"] for each in self._details("outputs")]
        self._positions = [names.index(name) for name in setup.outputs]
        self._open = [names.index(name) for name, shape in setup.output_shapes.items() if shape is None]
        for position in self._open:
            room = np.zeros(_ROOM, np.uint8).view(self._details("outputs")[position]["dtype"])
            self._outputs[position] = TensorBuffer.create_from_host_memory(room)
        self.backend_used = setup.backend

    def _details(self, side: str) -> list[dict[str, Any]]:
        """In the order of the buffers."""
        model = self._model
        found = (model.get_input_tensor_details if side == "inputs" else model.get_output_tensor_details)(self._key)
        return [found[name] for name in model.get_signature_by_index(0)[side]]

    def bind(self, sample: Sample) -> Callable[[], list[Array]]:
        pairs = list(zip(self._inputs, (sample[name] for name in self._input_names), strict=True))
        run, inputs, outputs, fixed = self._model.run_by_index, self._inputs, self._outputs, self._details("outputs")

        def infer() -> list[Array]:
            for buffer, array in pairs:
                buffer.write(array)
            try:
                run(0, inputs, outputs)
            except RuntimeError as error:
                raise RunnerError(f"LiteRT cannot run the model: {error}") from None
            details = self._details("outputs") if self._open else fixed
            return [_read(outputs[position], details[position]) for position in self._positions]

        return infer

    def save_state(self) -> None:
        """It keeps nothing."""

    def trace(self, sample: Sample, folder: Path) -> None:
        """The file itself says which operators are int8."""


def _read(buffer: Any, details: dict[str, Any]) -> Array:
    array: Array = buffer.read(math.prod(details["shape"]), np.dtype(details["dtype"]))
    return array.reshape(details["shape"])
