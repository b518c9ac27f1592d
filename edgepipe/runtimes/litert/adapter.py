import ctypes
import math
import os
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
        self._profiled = _Profiled(setup) if setup.profile and not self._open else None
        self.backend_used = setup.backend

    def _details(self, side: str) -> list[dict[str, Any]]:
        """In the order of the buffers."""
        model = self._model
        found = (model.get_input_tensor_details if side == "inputs" else model.get_output_tensor_details)(self._key)
        return [found[name] for name in model.get_signature_by_index(0)[side]]

    def bind(self, sample: Sample) -> Callable[[], list[Array]]:
        if profiled := self._profiled:
            arrays, details = [sample[name] for name in self._input_names], self._details("outputs")
            return lambda: profiled.infer(arrays, {position: details[position] for position in self._positions})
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

    def profile(self) -> Any:
        return self._profiled and self._profiled.runs

    def save_state(self) -> None:
        """It keeps nothing."""

    def trace(self, sample: Sample, folder: Path) -> None:
        """The file itself says which operators are int8."""


def _read(buffer: Any, details: dict[str, Any]) -> Array:
    array: Array = buffer.read(math.prod(details["shape"]), np.dtype(details["dtype"]))
    return array.reshape(details["shape"])


class _Event(ctypes.Structure):
    _fields_ = (
        ("tag", ctypes.c_char_p),
        ("kind", ctypes.c_int),
        ("started_us", ctypes.c_uint64),
        ("elapsed_us", ctypes.c_uint64),
        ("memory", ctypes.c_size_t * 6),
        ("index", ctypes.c_uint64),
        ("subgraph", ctypes.c_uint64),
        ("source", ctypes.c_int),
    )


class _Profiled:
    """The model on the CPU through the wheel's C library, since its Python API has no profiler."""

    _CPU, _READ, _WRITE = 1, 0, 1
    _FIRST = ctypes.c_size_t(0)  # of the signatures

    def __init__(self, setup: Setup) -> None:
        library = next(Path(ai_edge_litert.__file__).parent.glob("libLiteRt.*"), None)
        if library is None:
            raise RunnerError("this wheel of LiteRT has no C library to profile with; set `runner: native`")
        self._library = ctypes.CDLL(str(library))
        self._environment = self._get("CreateEnvironment", 0, None)
        model = self._get("CreateModelFromFile", self._environment, os.fsencode(setup.model))
        options = self._get("CreateOptions")
        self._call("SetOptionsHardwareAccelerators", options, self._CPU)
        flags = f"flags = {_FORCE_FP16}\n" * (setup.precision == "fp16")
        self._toml = {  # LiteRT keeps pointers to these
            b"xnnpack": f"num_threads = {setup.threads}\n{flags}".encode(),
            b"runtime_options_string": b"enable_profiling = true\n",
        }
        self._keep = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda payload: None)
        for kind, toml in self._toml.items():
            self._call("AddOpaqueOptions", options, self._get("CreateOpaqueOptions", kind, toml, self._keep))
        self._compiled = self._get("CreateCompiledModel", self._environment, model, options)
        signature = self._get("GetModelSignature", model, self._FIRST)
        self._inputs, self._outputs = (self._buffers(signature, side) for side in ("Input", "Output"))
        self._profiler = self._get("CompiledModelGetProfiler", self._compiled)
        self.runs: list[list[tuple[str, int, int, int, int]]] = []

    def infer(self, arrays: list[Array], outputs: dict[int, dict[str, Any]]) -> list[Array]:
        for buffer, array in zip(self._inputs, arrays, strict=True):
            self._copy(buffer, array, self._WRITE)
        self._call("StartProfiler", self._profiler)  # which forgets the last run
        sides = [
            (ctypes.c_size_t(len(side)), (ctypes.c_void_p * len(side))(*side)) for side in (self._inputs, self._outputs)
        ]
        self._call("RunCompiledModel", self._compiled, self._FIRST, *sides[0], *sides[1])
        answers = [np.empty(each["shape"], each["dtype"]) for each in outputs.values()]
        for position, answer in zip(outputs, answers, strict=True):
            self._copy(self._outputs[position], answer, self._READ)
        count = self._get("GetNumProfilerEvents", self._profiler, kind=ctypes.c_int)
        self._call("GetProfilerEvents", self._profiler, count, events := (_Event * count.value)())
        self.runs.append([(one.tag.decode(), one.kind, one.elapsed_us, one.index, one.subgraph) for one in events])
        return answers

    def _buffers(self, signature: Any, side: str) -> list[Any]:
        buffers = []
        count = self._get(f"GetNumSignature{side}s", signature, kind=ctypes.c_size_t)
        for index in map(ctypes.c_size_t, range(count.value)):
            tensor = self._get(f"GetSignature{side}TensorByIndex", signature, index)
            described = self._get("GetRankedTensorType", tensor, kind=ctypes.c_int * 32)  # only handed on
            needs = self._get(f"GetCompiledModel{side}BufferRequirements", self._compiled, self._FIRST, index)
            buffers.append(self._get("CreateManagedTensorBufferFromRequirements", self._environment, described, needs))
        return buffers

    def _copy(self, buffer: Any, array: Array, mode: int) -> None:
        if array.nbytes > self._get("GetTensorBufferSize", buffer, kind=ctypes.c_size_t).value:
            raise RunnerError("LiteRT cannot profile a model with open shapes from Python; set `runner: native`")
        self._call("LockTensorBuffer", buffer, ctypes.byref(data := ctypes.c_void_p()), mode)
        target, source = (data, array.ctypes.data) if mode == self._WRITE else (array.ctypes.data, data)
        ctypes.memmove(target, source, array.nbytes)
        self._call("UnlockTensorBuffer", buffer)

    def _get(self, name: str, *arguments: Any, kind: Any = ctypes.c_void_p) -> Any:
        """For a function whose last argument takes its result."""
        self._call(name, *arguments, ctypes.byref(result := kind()))
        return result

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"LiteRt{name}")(*arguments):
            raise RunnerError(f"LiteRT cannot profile the model: {name} gave status {status}")
