"""Runs a diagnosis, and says what it found."""

from dataclasses import dataclass, field

from edgepipe.diagnosis.plan import Probed, plan_diagnosis
from edgepipe.engine.result import Outcome
from edgepipe.engine.task import Json
from edgepipe.errors import EdgepipeError, ExitCode, UnavailableError
from edgepipe.manifest.load import Loaded
from edgepipe.planning.builder import Builder
from edgepipe.results.document import FORMAT
from edgepipe.results.files import write_document
from edgepipe.results.gates import limits_of, output_failures
from edgepipe.results.likeness import Likeness
from edgepipe.runtimes.registry import runtime_named
from edgepipe.work import Work

DIAGNOSIS_FILE = "diagnosis.json"
_NEGLIGIBLE = 0.01


@dataclass
class VariantDiagnosis:
    id: str
    error: str | None
    layers: list[Json] = field(default_factory=list)
    first_divergent: str | None = None  # the first layer that would fail this variant's gates, were it an output
    sensitive: dict[str, float] = field(default_factory=dict)  # the outputs' cosine with this layer alone in int8
    caveat: str | None = None
    model_sha256: str | None = None


@dataclass
class Diagnosis:
    name: str
    preprocessing: list[str] | None  # None where there are no photos
    variants: list[VariantDiagnosis]
    exit_status: int
    format: int = FORMAT


def diagnose(work: Work) -> Diagnosis:
    loaded, builder = work.loaded, Builder(work.loaded, work.vault)
    probed, preprocessing = plan_diagnosis(builder, work.request.only)
    folder = work.results_folder()
    outcomes = work.session.run(builder.tasks.values(), work.observer, work.capacity()).outcomes
    if preprocessing and (error := outcomes[preprocessing].error):
        raise type(error)(loaded.variables.redact(str(error)))
    errors = [error for each in probed if (error := _error(each, outcomes)) and not _is_excused(loaded, each, error)]
    found = Diagnosis(
        loaded.name,
        outcomes[preprocessing].result.value if preprocessing else None,
        [_variant(loaded, each, outcomes) for each in probed],
        int(max((each.exit_code for each in errors), default=ExitCode.OK)),
    )
    write_document(folder / DIAGNOSIS_FILE, found)
    return found


def _error(probed: Probed, outcomes: dict[str, Outcome]) -> EdgepipeError | None:
    return next(filter(None, (outcomes[task].error for task in (probed.layers, probed.ranking) if task)), None)


def _is_excused(loaded: Loaded, probed: Probed, error: EdgepipeError) -> bool:
    variant = probed.variant
    return isinstance(error, UnavailableError) and (
        variant.from_lists or loaded.manifest.devices[variant.device].optional
    )


def _variant(loaded: Loaded, probed: Probed, outcomes: dict[str, Outcome]) -> VariantDiagnosis:
    variant = probed.variant
    if error := _error(probed, outcomes):
        return VariantDiagnosis(variant.id, loaded.variables.redact(str(error)))
    found, gates = outcomes[probed.layers].result.value, variant.gates.model_dump(exclude_none=True)
    layers, with_taps, without = (
        found["layers"],
        found["error_with_taps"],
        max(each["error"] for each in found["outputs"].values()),
    )
    caveat = None
    if max(with_taps, without) > max(2 * min(with_taps, without), _NEGLIGIBLE):
        caveat = (
            f"its outputs' error is {without:.2g}, but {with_taps:.2g} with every layer as an output, so the runtime "
            "then computes in another way, and these layers do not tell the whole story"
        )

    def diverges(layer: Json) -> bool:
        limits, ranks = limits_of(variant.precision, gates, layer["tensor"], None)
        if output := found["outputs"].get(layer["tensor"]):
            return any(output_failures(Likeness(**output), limits, ranks))
        return bool(layer["fault"] or layer["cosine"] < limits["min_cosine"] or layer["error"] > limits["max_error"])

    first = next((layer["name"] for layer in layers if diverges(layer)), None)
    sensitive = dict(outcomes[probed.ranking].result.value) if probed.ranking else {}
    model = outcomes[probed.model.task].result.outputs[probed.model.name]
    digest = model.files[runtime_named(variant.runtime).model_file].digest
    return VariantDiagnosis(variant.id, None, layers, first, sensitive, caveat, digest)
