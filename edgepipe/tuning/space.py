"""What is searched: the manifest's runtimes, with every backend, precision, thread count and cluster."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from edgepipe.devices.facts import Facts
from edgepipe.engine.tree import digest_of
from edgepipe.manifest.load import Loaded
from edgepipe.manifest.nodes import ManifestError, Problem
from edgepipe.manifest.schema import RuntimeEntry
from edgepipe.manifest.variants import Variant, expand_variants, quantize_fault
from edgepipe.measure.configure import choose_cpus
from edgepipe.runtimes.registry import runtime_named
from edgepipe.runtimes.runtime import GENERIC_BACKENDS, QUANTIZED, Runtime
from edgepipe.tuning import AXES

_USUAL_THREADS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


def kept_axes(labels: Iterable[str], keep: Collection[str], settings: Sequence[str]) -> set[tuple[str, str]]:
    """Labels, each with an axis that is not searched. Whoever sets one on this very command line means it."""
    overridden = {setting.partition("=")[0].strip().replace('"', "") for setting in settings}
    pairs = itertools.product(labels, AXES)
    return {(label, axis) for label, axis in pairs if axis in keep or f"runtimes.{label}.{axis}" in overridden}


@dataclass(frozen=True)
class Space:
    loaded: Loaded
    kept: set[tuple[str, str]]
    facts: Mapping[str, Facts]  # of the devices that answered
    ready_precision: str | None  # of a source in a runtime's format

    def widened(self) -> Loaded:
        """One manifest serves all devices, so it holds more than any one of them `admits`."""
        entries = {label: self._widen(label, entry) for label, entry in self.loaded.manifest.runtimes.items()}
        manifest = self.loaded.manifest.model_copy(update={"runtimes": entries})
        problems: list[Problem] = []
        variants = expand_variants(manifest, self.loaded.nodes, problems)
        if problems:
            raise ManifestError(problems)
        return dataclasses.replace(self.loaded, manifest=manifest, variants=variants)

    def admits(self, variant: Variant) -> bool:
        label, device = variant.label, variant.device
        on_cpu = runtime_named(variant.runtime).takes_threads(variant.backend)
        cores_fit = (label, "cores") in self.kept or variant.cores in (self._clusters(device) if on_cpu else [None])
        threads_fit = (label, "threads") in self.kept or not on_cpu
        threads_fit = threads_fit or variant.threads in self._threads(label, device, variant.cores)
        return cores_fit and threads_fit and not variant.impossible

    def identity(self, variant: Variant) -> str:
        """Labels that differ only in what is searched come to the same variants."""
        own_sdk = variant.label in self.loaded.manifest.sdks and variant.label != variant.runtime and variant.label
        backend = runtime_named(variant.runtime).backend_named(variant.backend)
        same = dataclasses.replace(variant, id="", label="", backend=str(backend), from_lists=False)
        return digest_of([repr(same), own_sdk])

    def _widen(self, label: str, entry: RuntimeEntry) -> RuntimeEntry:
        runtime, devices = runtime_named(entry.runtime or label), entry.devices or self.loaded.manifest.devices
        clusters = list(dict.fromkeys(cores for device in devices for cores in self._clusters(device)))
        pinned = itertools.product(devices, [*clusters, *(entry.cores or ())])
        searched = {
            "backend": _backends(runtime, runtime.backends(entry.backend)),
            "precision": self._precisions(label, runtime),
            "threads": sorted({count for device, cores in pinned for count in self._threads(label, device, cores)}),
            "cores": clusters,
        }
        axes = ("backend", "precision") if runtime.vendor_runner else AXES
        return entry.model_copy(update={axis: searched[axis] for axis in axes if (label, axis) not in self.kept})

    def _precisions(self, label: str, runtime: Runtime) -> list[str]:
        calibrated = self.loaded.nodes.get("calibration") is not None
        calibrated = calibrated and not quantize_fault(self.loaded.manifest, label)
        known = dict.fromkeys(itertools.chain.from_iterable(runtime.precisions.values()))
        return [each for each in known if calibrated or each not in QUANTIZED or each == self.ready_precision]

    def _clusters(self, device: str) -> list[str | None]:
        """None pins nothing."""
        facts = self.facts.get(device)
        return ["big", None, "little"] if facts and len(facts.clusters) > 1 else [None]

    def _threads(self, label: str, device: str, cores: str | None) -> set[int]:
        if not (facts := self.facts.get(device)):
            return {1}
        cpus = choose_cpus(cores, facts) if cores in self._clusters(device) else None
        most = min(facts.cores, len(cpus or range(facts.cores)))
        whole_clusters = itertools.accumulate(map(len, facts.clusters))
        stated = self.loaded.manifest.runtimes[label].threads or ()
        return {count for count in (*_USUAL_THREADS, *whole_clusters, *stated, most) if count <= most}


def _backends(runtime: Runtime, stated: list[str]) -> list[str]:
    """Each one once: as the manifest spells it, or else as cpu, gpu or npu, or else by its own name."""
    names: dict[str | None, str] = {}
    for name in (*stated, *GENERIC_BACKENDS, *runtime.precisions):
        names.setdefault(runtime.backend_named(name), name)
    return [names[backend] for backend in runtime.precisions]
