"""The `runtimes` section, multiplied out."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel

from edgepipe.errors import InputError, some_of, unknown
from edgepipe.manifest.checks import unknown_steps, written_keys
from edgepipe.manifest.nodes import MAX_PROBLEMS, Keys, ManifestError, Problem, Table, problem_at
from edgepipe.manifest.patterns import matches
from edgepipe.manifest.ready import Ready, ready_format
from edgepipe.manifest.schema import Gates, Manifest, Quantize, RuntimeEntry
from edgepipe.manifest.validation import validate
from edgepipe.runtimes.registry import find_runtime, runtime_named, runtime_names
from edgepipe.runtimes.runtime import GENERIC_BACKENDS, QUANTIZED, Runtime
from edgepipe.sources.source import Source

MAX_VARIANTS = 10_000

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Variant:
    id: str
    device: str
    label: str
    runtime: str
    backend: str  # as the manifest names it
    precision: str
    threads: int | None
    cores: str | None
    options: dict[str, Any]
    convert_args: list[str]
    quantize: Quantize
    gates: Gates
    from_lists: bool  # one pair out of several, so the user may not have meant this very one
    impossible: str | None  # why its backend cannot run its precision, or its runtime the source
    untouched: bool  # it runs the source's own file
    option_sources: dict[Keys, Source] = field(default_factory=dict)  # by option and index; not among `options`


def expand_variants(
    manifest: Manifest, nodes: Table, problems: list[Problem], ready: Ready | None = None
) -> list[Variant]:
    """For a source in a runtime's format, it is called again once that has been read."""
    variants: dict[str, Variant] = {}
    if ready is None and (kind := ready_format(manifest)):
        ready = Ready("", kind, None, frozenset(), imported=False)

    def report(keys: Keys, message: str) -> None:
        if (problem := problem_at(nodes, keys, message)) not in problems:
            problems.append(problem)
        if len(problems) > MAX_PROBLEMS:
            raise ManifestError(problems)

    for label, entry in manifest.runtimes.items():
        at: Keys = ("runtimes", label)
        runtime = find_runtime(entry.runtime or label)
        if runtime is None:
            message = unknown("runtime", entry.runtime or label, runtime_names())
            if isinstance(listed := nodes["runtimes"], list):
                at = ("runtimes", [str(name) for name in listed].index(label))
            report((*at, "runtime"), message)
            continue
        options, found = validate(runtime.options, entry.options, nodes, (*at, "options"))
        faults = list(_entry_faults(entry, runtime, manifest, nodes))
        faults += [(("options", *keys), message) for keys, message in unknown_steps(_sources(options).items(), nodes)]
        problems += [problem for _, problem in found]
        for keys, message in faults:
            report((*at, *keys), message)
        lists = (entry.devices or manifest.devices, entry.backend, entry.precision, entry.threads, entry.cores)
        if len(variants) + math.prod(len(values) for values in lists if values) > MAX_VARIANTS:
            report(at, f"a manifest may hold {MAX_VARIANTS:,} variants; shorten the lists")
        elif options is not None and not faults:
            for variant in _variants_of(label, entry, runtime, options, manifest, ready):
                if variant.id in variants:
                    report(at, f"{variant.id} comes up twice; remove the repeated value")
                    break
                variants[variant.id] = variant
                is_quantized_here = variant.precision in QUANTIZED and not variant.untouched
                if variant.impossible and not variant.from_lists:
                    report((*at, "precision"), variant.impossible)
                elif variant.impossible:
                    continue
                elif variant.untouched and variant.convert_args and ready and ready.precision:
                    report((*at, "convert"), f"{ready.name} runs as it is, so no converter takes these; remove them")
                elif is_quantized_here and (fault := quantize_fault(manifest, label)):
                    report((*at, "quantize") if entry.quantize else ("quantize",), fault)
                    break
                elif is_quantized_here and nodes.get("calibration") is None:
                    report(
                        (*at, "precision"),
                        f"{variant.precision} needs real inputs; add `calibration: {{source: FOLDER}}`",
                    )
    if ready and variants and not problems and all(each.impossible for each in variants.values()):
        report(("runtimes",), str(next(iter(variants.values())).impossible))
    return list(variants.values())


def quantize_fault(manifest: Manifest, label: str) -> str | None:
    """Why the label's runtime cannot quantize in the way that the manifest asks for."""
    entry = manifest.runtimes[label]
    runtime, quantize = runtime_named(entry.runtime or label), _overlay(manifest.quantize, entry.quantize)
    method = quantize.method
    if runtime.calibrates_itself:
        is_own = method in ("auto", "minmax", "vendor")
        return None if is_own else f"{runtime.name} calibrates itself, with min/max; give it `quantize: vendor`"
    if method == "vendor" and not runtime.has_calibrator:
        return f"{runtime.name} has no calibrator that edgepipe can install; give it another method"
    if method == "vendor" and entry.plugins:
        return "a vendor's calibrator loads no `plugins`; choose another method"
    if method == "vendor" and quantize.keep_float:
        return "a vendor's calibrator takes no `keep_float`; choose another method"
    return None


def _entry_faults(
    entry: RuntimeEntry, runtime: Runtime, manifest: Manifest, nodes: Table
) -> Iterator[tuple[Keys, str]]:
    for index, backend in enumerate(entry.backend or ()):
        if not runtime.backend_named(backend) and backend.lower() not in GENERIC_BACKENDS:
            yield ("backend", index), unknown("backend", backend, [*runtime.precisions, *GENERIC_BACKENDS])
    devices = written_keys(nodes, "devices") or manifest.devices
    for index, device in enumerate(entry.devices or []):
        if device not in devices:
            yield ("devices", index), unknown("device", device, devices)
    if entry.convert.args and not runtime.has_converter:
        yield ("convert",), f"{runtime.name} reads the model as it is, and has no converter to take these"
    if entry.plugins and not runtime.loads_plugins:
        yield ("plugins",), f"{runtime.name} cannot load operators from a plugin; {runtime.instead_of_plugins}"
    yield from unknown_steps([(("plugins", index), each) for index, each in enumerate(entry.plugins or ())], nodes)
    for key in ("threads", "cores"):
        if runtime.vendor_runner and getattr(entry, key):
            yield (key,), f"{runtime.name} chooses its own {key}; remove this"


def _sources(options: BaseModel | None) -> dict[Keys, Source]:
    lists = {name: value for name, value in options or () if isinstance(value, list)}
    return {(name, index): each for name in lists for index, each in enumerate(lists[name]) if isinstance(each, Source)}


def _variants_of(
    label: str, entry: RuntimeEntry, runtime: Runtime, options: BaseModel, manifest: Manifest, ready: Ready | None
) -> Iterator[Variant]:
    sources = _sources(options)
    settings = options.model_dump(exclude={str(name) for name, _ in sources})
    quantize, gates = _overlay(manifest.quantize, entry.quantize), _overlay(manifest.gates, entry.gates)
    for device, backend in itertools.product(entry.devices or manifest.devices, runtime.backends(entry.backend)):
        own_name = runtime.backend_named(backend)
        possible = runtime.precisions[own_name] if own_name else ()
        usual: Any = (
            ready.precision if ready and ready.precision not in (None, "fp32") else next(iter(possible), "fp32")
        )
        clusters: Sequence[str | None] = entry.cores or [None]
        for precision, threads, cores in itertools.product(
            entry.precision or [usual],
            entry.threads if runtime.takes_threads(backend) and entry.threads else [None],
            clusters,
        ):
            stated = [f"t{threads}"] * (threads is not None) + [cores] * (cores is not None)
            reason = f"{runtime.name} runs {' and '.join(possible)} on {backend}, not {precision}"
            unfit = ready.why_not(runtime, precision) if ready else None
            unread = bool(unfit and ready and not ready.is_read_by(runtime))
            yield Variant(
                id="/".join(map(str, [device, label, backend, precision, *stated])),
                device=device,
                label=label,
                runtime=runtime.name,
                backend=backend,
                precision=precision,
                threads=threads,
                cores=cores,
                options=settings,
                option_sources=sources,
                convert_args=entry.convert.args,
                quantize=quantize,
                gates=gates,
                from_lists=len(entry.backend or ()) > 1 or len(entry.precision or ()) > 1 or unread,
                impossible=unfit or (reason if own_name and precision not in possible else None),
                untouched=bool(ready and ready.goes_untouched(runtime, own_name or "", precision, entry.convert.args)),
            )


def _overlay(base: M, over: M | None) -> M:
    """`base` with the keys that `over` states, at any depth."""

    def merge(old: Any, new: Any) -> Any:
        if isinstance(old, dict) and isinstance(new, dict):
            return old | {key: merge(old.get(key), value) for key, value in new.items()}
        return new

    stated = [section.model_dump(exclude_unset=True) for section in (base, over) if section is not None]
    return base.model_validate(merge(*stated)) if over else base


def select_variants(variants: list[Variant], patterns: Sequence[str]) -> list[Variant]:
    """Those that match any pattern."""
    chosen: set[str] = set()
    for pattern in patterns:
        found = {variant.id for variant in variants if matches(variant.id, pattern)}
        if not found:
            ids = some_of(variant.id for variant in variants) or "none"
            raise InputError(f"--only {pattern} matches no variant; try '*/mnn/*' or '*/int8'. The variants: {ids}")
        chosen |= found
    return [variant for variant in variants if variant.id in chosen or not patterns]
