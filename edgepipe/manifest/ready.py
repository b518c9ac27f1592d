"""A source that some runtimes load as it is."""

import posixpath
from dataclasses import dataclass

from edgepipe.manifest.schema import Manifest
from edgepipe.models.formats import READY_FORMATS, SUFFIXES
from edgepipe.runtimes.runtime import Runtime
from edgepipe.sources.source import Scheme


@dataclass(frozen=True)
class Ready:
    name: str
    format: str
    precision: str | None  # None until the file has been read
    operators: frozenset[str]
    imported: bool  # it also becomes the canonical model, so any runtime and precision can be made of it
    changed: bool = False  # the manifest cuts or resizes it

    def is_read_by(self, runtime: Runtime) -> bool:
        return runtime.ready is not None and runtime.ready.name == self.format

    def goes_untouched(self, runtime: Runtime, backend: str, precision: str, convert_args: list[str]) -> bool:
        if not (runtime.ready and self.is_read_by(runtime)):
            return self.precision is None
        wants_another = self.changed or convert_args or precision not in ("fp32", "fp16")
        return not (self.imported and (wants_another or self.operators & runtime.ready.converted_for(backend)))

    def why_not(self, runtime: Runtime, precision: str) -> str | None:
        if self.imported or self.precision is None:
            return None
        if not self.is_read_by(runtime):
            return f"{runtime.name} cannot read {self.name}; name its float original as the source"
        if precision in (("fp32", "fp16") if self.precision == "fp32" else (self.precision,)):
            return None
        return f"{self.name} runs as it is, in {self.precision}; for {precision}, name its original as the source"


def file_name(manifest: Manifest) -> str:
    assert manifest.model
    source = manifest.model.source
    if source.scheme is not Scheme.STEP or source.member:
        return source.file_name
    step, _, output = source.location.partition("/")
    return posixpath.basename(manifest.steps[step].outputs.get(output, "")) if step in manifest.steps else ""


def ready_format(manifest: Manifest) -> str | None:
    """By the manifest alone, since the file may not exist yet."""
    if (model := manifest.model) is None:
        return None
    by_name = next((kind for kind in READY_FORMATS if file_name(manifest).lower().endswith(SUFFIXES[kind])), None)
    return kind if (kind := model.format or by_name) in READY_FORMATS else None
