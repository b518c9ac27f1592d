import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnxruntime

from edgepipe.runner.adapter import RunnerError, Setup
from edgepipe.runner.tensors import Array, Sample

NO_FALLBACK = {"session.disable_cpu_ep_fallback": "1"}
_PROVIDERS = {
    "cpu": ("CPUExecutionProvider", {}),
    "cuda": ("CUDAExecutionProvider", {"use_tf32": "0"}),
    "htp": ("QNNExecutionProvider", {"offload_graph_io_quantization": "0"}),  # for the qnn runtime
}
_LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "none": "ORT_DISABLE_ALL",
}
_EXACT_INT8 = "session.x64quantprecision"
# As it loads, ONNX Runtime would quantize a float layer that stands between two int8 ones.
_KEEP_FLOAT_LAYERS = {"optimization.disable_specified_optimizers": "WeightBiasQuantization"}

# y = MatMulInteger(a: uint8, b: int8), serialized, because a device has no onnx package to build it.
_PRODUCT_MODEL = bytes.fromhex(
    "08083a3e0a180a01610a0162120179220d4d61744d756c496e74656765721201675a090a01611204"
    "0a0208025a090a016212040a02080362090a017912040a02080642040a001011"
)


def saturates() -> bool:
    """Whether this CPU's int8 kernels overflow, as those for x86 without VNNI do. The cure doubles latency."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(_PRODUCT_MODEL, options, providers=["CPUExecutionProvider"])
    (product,) = session.run(None, {"a": np.full((16, 64), 255, np.uint8), "b": np.full((64, 16), 127, np.int8)})
    return bool((product != 255 * 127 * 64).any())


def use_qnn(options: Any, settings: dict[str, str]) -> None:
    """Its provider is a plug-in, from a wheel of its own."""
    import onnxruntime_qnn

    for_dsp = (onnxruntime_qnn.LIB_DIR_FULL_PATH, "/usr/lib/rfsa/adsp", "/dsp")
    os.environ["ADSP_LIBRARY_PATH"] = ";".join(for_dsp)  # where the NPU's own loader looks
    name, usual = _PROVIDERS["htp"]
    if not any(each.ep_name == name for each in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(name, onnxruntime_qnn.get_library_path())
    if not (devices := [each for each in onnxruntime.get_ep_devices() if each.ep_name == name]):
        raise RunnerError("QNN finds no NPU; install the board's FastRPC driver and libcdsprpc.so")
    options.add_provider_for_devices(devices, {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), **usual, **settings})


class OnnxRuntimeAdapter:
    version: ClassVar[str] = onnxruntime.__version__

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        provider = _PROVIDERS[setup.backend][0]
        self._qnn = {"htp_performance_mode": setup.options["performance"]} if setup.backend == "htp" else None
        if not self._qnn and provider not in onnxruntime.get_available_providers():
            raise RunnerError(f"this ONNX Runtime has no {provider}; install a build that has, or use backend: cpu")
        is_cpu_int8 = (setup.backend, setup.precision) == ("cpu", "int8")
        entries = _KEEP_FLOAT_LAYERS | ({_EXACT_INT8: "1"} if saturates() else {}) if is_cpu_int8 else {}
        self._entries = entries | ({} if setup.backend == "cpu" else NO_FALLBACK) | setup.options.get("session", {})
        optimization = setup.options.get("optimization", "all")
        options = self._options(optimization)
        options.enable_profiling = setup.profile
        self._session = self._load(options)
        if self._session.get_providers()[0] != provider:
            raise RunnerError(f"{provider} did not start, and the model would run on the CPU")
        self._session.disable_fallback()
        self.backend_used = setup.backend
        self.settings: dict[str, Any] = {
            "provider": provider,
            "optimization": optimization,
            "session": self._entries,
            **({"provider_options": _PROVIDERS["htp"][1] | self._qnn} if self._qnn else {}),
        }
        if is_cpu_int8:
            self.settings["session_on_x86_without_vnni"] = self._entries | {_EXACT_INT8: "1"}

    def bind(self, sample: Sample) -> Callable[[], list[Array]]:
        run, names = self._session.run, self._setup.outputs

        def infer() -> list[Array]:
            try:
                outputs: list[Array] = run(names, sample)
            except Exception as error:
                raise RunnerError(f"ONNX Runtime cannot run the model: {error}") from None
            return outputs

        return infer

    def profile(self) -> Any:
        return Path(self._session.end_profiling()).read_text(encoding="utf-8", errors="replace")

    def save_state(self) -> None:
        """It tunes nothing."""

    def trace(self, sample: Sample, folder: Path) -> None:
        if self._qnn:
            return  # it is all one compiled node
        del self._session
        # The level above this one only changes layouts, and its padded channels would count as work.
        options = self._options(self._setup.options["optimization"].replace("all", "extended"))
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / "profile")
        options.optimized_model_filepath = str(folder / "optimized.onnx")
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        session = self._load(options)
        session.run(None, sample)
        Path(session.end_profiling()).rename(folder / "profile.json")
        (folder / "weights").unlink(missing_ok=True)

    def _options(self, optimization: str) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._setup.threads
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, _LEVELS[optimization])
        options.log_severity_level = 3
        for key, value in self._entries.items():
            options.add_session_config_entry(key, value)
        for library in self._setup.plugins:
            try:
                options.register_custom_ops_library(library)
            except Exception as error:
                raise RunnerError(f"ONNX Runtime cannot load the plugin {Path(library).name}: {error}") from None
        return options

    def _load(self, options: Any) -> Any:
        if self._qnn:
            use_qnn(options, self._qnn)
        providers = None if self._qnn else [_PROVIDERS[self._setup.backend]]
        try:
            return onnxruntime.InferenceSession(self._setup.model, options, providers=providers)
        except Exception as error:
            raise RunnerError(f"ONNX Runtime cannot load the model: {error}") from None
