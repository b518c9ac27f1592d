import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import ncnn

from edgepipe.runner.adapter import Call, RunnerError, Setup
from edgepipe.runner.tensors import Array, Sample

_SOFTWARE_GPU = 3  # Vulkan's device type for a CPU, as ncnn numbers it
_AS_IT_IS = 1  # for `extract`: neither unpacked nor cast
_AXES = ("0", "1", "11", "2")  # the parameters of an Input: w, h, d and c
_FP16 = ("use_fp16_packed", "use_fp16_storage", "use_fp16_arithmetic")
_BF16 = ("use_bf16_packed", "use_bf16_storage")
_OPTIONS = {"winograd": "use_winograd_convolution", "sgemm": "use_sgemm_convolution", "packing": "use_packing_layout"}


class NcnnAdapter:
    version: ClassVar[str] = ncnn.__version__

    def __init__(self, setup: Setup) -> None:
        self._setup, self._net = setup, ncnn.Net()
        net, on_gpu = self._net, setup.backend == "vulkan"
        flags = dict.fromkeys(_FP16, setup.precision == "fp16") | dict.fromkeys(_BF16, False)  # fp16 is on by default
        flags |= {flag: setup.options[option] for option, flag in _OPTIONS.items()} | {"use_vulkan_compute": on_gpu}
        for flag, value in flags.items():
            setattr(net.opt, flag, value)
        net.opt.num_threads = setup.threads
        self._runs: list[list[Call]] = []
        if setup.profile:
            # From its own pool ncnn would copy each blob that is asked for, and that would count as the layer's time.
            net.opt.blob_allocator = self._pool = ncnn.PoolAllocator()
            self._pool.set_size_compare_ratio(0)
        self.settings: dict[str, Any] = self._choose_gpu() if on_gpu else {}
        if net.load_param(setup.model) or net.load_model(setup.model.removesuffix("param") + "bin"):
            raise RunnerError("ncnn cannot load the model")
        self.settings |= {flag: getattr(net.opt, flag) for flag in flags}  # loading clears what the device lacks
        if on_gpu:
            self._check_gpu()
        elif setup.precision == "fp16" and not ncnn.cpu_support_arm_asimdhp():
            raise RunnerError("this build of ncnn cannot compute in fp16 on this CPU, and would use fp32")
        self._ranks = _input_ranks(setup.model)
        self.backend_used = setup.backend

    def _choose_gpu(self) -> dict[str, Any]:
        count = ncnn.get_gpu_count() if hasattr(ncnn, "get_gpu_count") else 0
        if not count:
            raise RunnerError(
                "ncnn finds no Vulkan device here, and would run on the CPU; install its driver, or use backend: cpu"
            )
        index = self._setup.options["gpu"]
        index = ncnn.get_default_gpu_index() if index is None else index
        if index >= count:
            raise RunnerError(f"options.gpu is {index}, but the last Vulkan device here is {count - 1}")
        self._net.set_vulkan_device(index)
        info = ncnn.get_gpu_info(index)
        return {"gpu": info.device_name()} | ({"emulated": True} if info.type() == _SOFTWARE_GPU else {})

    def _check_gpu(self) -> None:
        if not self.settings["use_vulkan_compute"]:
            raise RunnerError("ncnn cannot use Vulkan for this model, and would run on the CPU; use backend: cpu")
        if self._setup.precision == "fp16" and not any(self.settings[flag] for flag in _FP16):
            raise RunnerError("this GPU has no fp16, and ncnn would use fp32")
        if on_cpu := [f"{each.type} {each.name}" for each in self._net.layers() if not each.support_vulkan]:
            if not self._setup.options["allow_cpu_layers"]:
                raise RunnerError(
                    f"ncnn would run {len(on_cpu)} of the layers on the CPU, first {on_cpu[0]}; "
                    "accept that with `options: {allow_cpu_layers: true}`, or use backend: cpu"
                )
            self.settings["cpu_layers"] = on_cpu

    def _feeder(self, sample: Sample) -> Callable[[], Any]:
        arrays = [(name, _batched(name, sample[name], self._ranks[name])) for name in self._setup.inputs]
        create = self._net.create_extractor

        def feed() -> Any:
            extractor = create()
            for name, array in arrays:
                extractor.input(name, ncnn.Mat(array, batch_index=0).clone())  # the copy aligns each channel
            return extractor

        return feed

    def bind(self, sample: Sample) -> Callable[[], list[Array]]:
        feed, outputs = self._feeder(sample), self._setup.outputs
        layers = self._needed_layers() if self._setup.profile else None

        def infer() -> list[Array]:
            extractor = feed()
            if layers is not None:
                self._runs.append([self._time_layer(extractor, *layer) for layer in layers])
            return [_extract(extractor, name) for name in outputs]

        return infer

    def _needed_layers(self) -> list[tuple[str, str, int]]:
        """Those that lead to an output, in order, each with its name, its type and a blob that it makes."""
        wanted = {index for index, blob in enumerate(self._net.blobs()) if blob.name in self._setup.outputs}
        needed = []
        for layer in reversed(self._net.layers()):
            if layer.type != "Input" and wanted.intersection(layer.tops):
                wanted.update(layer.bottoms)
                needed.append((layer.name, layer.type, layer.tops[0]))
        return needed[::-1]

    def _time_layer(self, extractor: Any, name: str, kind: str, blob: int) -> Call:
        """ncnn has no profiler, but with all earlier blobs made, asking for the next runs exactly one layer."""
        mat = ncnn.Mat()
        started = time.perf_counter_ns()
        status = extractor.extract(blob, mat, _AS_IT_IS)
        elapsed = time.perf_counter_ns() - started
        if status:
            raise RunnerError(f"ncnn loaded the model, but cannot compute {name}")
        return name, kind, self.backend_used, elapsed / 1e6

    def profile(self) -> Any:
        return self._runs

    def blobs(self, sample: Sample) -> Iterator[tuple[str, Array]]:
        """In the order of their making, since ncnn frees each as soon as it is read."""
        extractor = self._feeder(sample)()
        for name in [blob.name for blob in self._net.blobs() if blob.name]:
            yield name, _extract(extractor, name)

    def save_state(self) -> None:
        pass

    def trace(self, sample: Sample, folder: Path) -> None:
        (folder / "blobs.json").write_text(json.dumps({name: array.shape for name, array in self.blobs(sample)}))


def _input_ranks(param: str) -> dict[str, int | None]:
    """How many axes each Input layer gives its blob. ncnn does not tell."""
    ranks = {}
    for fields in map(str.split, Path(param).read_text(encoding="utf-8").splitlines()):
        if fields[:1] == ["Input"]:
            sizes = {
                key: float(value) for key, _, value in (each.partition("=") for each in fields[5:]) if key in _AXES
            }
            stated = [size for size in sizes.values() if size]
            ranks[fields[4]] = len(stated) if stated and sizes.get("0") and min(stated) > 0 else None
    return ranks


def _batched(name: str, array: Array, rank: int | None) -> Array:
    """With one batch axis before those of the blob. Where the file does not say, a leading 1 or fourth axis is that."""
    if rank is None:
        rank = array.ndim - (array.ndim > 3 or (array.ndim > 1 and array.shape[0] == 1))
    if rank > 4 or array.dtype.name not in ("float32", "int32"):
        raise RunnerError(f"ncnn cannot take {name}: it must be float32 or int32, with at most 4 axes after the batch")
    shape = (1, 1, 1, 1, *array.shape)[-max(rank, 1) :]
    return array.reshape(array.size // math.prod(shape), *shape).copy()  # ncnn ignores strides


def _extract(extractor: Any, name: str) -> Array:
    status, mat = extractor.extract(name)
    if status or mat.empty():
        raise RunnerError(f"ncnn loaded the model, but cannot compute {name}")
    array: Array = mat.numpy(batch_index=0)
    return array
