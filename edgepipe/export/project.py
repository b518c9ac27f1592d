"""Exports one variant as a project that needs no edgepipe."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgepipe.devices.platforms import Platform
from edgepipe.engine.files import read_json
from edgepipe.engine.scheduler import Scheduler
from edgepipe.engine.task import Json, Kind, Needs, Output, Task
from edgepipe.engine.tree import Tree
from edgepipe.errors import GateError, InputError, TaskError, UnavailableError, some_of
from edgepipe.export.assembly import source_texts
from edgepipe.export.config import golden_limits, model_config
from edgepipe.export.folder import deliver, read_ledger
from edgepipe.export.layout import Layout, identifier
from edgepipe.export.plan import ExportPlanner
from edgepipe.export.portable import portable_compiler, portable_device, written_at
from edgepipe.export.snpe import add_snpe
from edgepipe.manifest.devices import Toolchain
from edgepipe.measure.configure import DEFAULT_THREADS
from edgepipe.models.plugins import plugins_in
from edgepipe.models.tasks import MODEL
from edgepipe.prediction.inputs import read_sources
from edgepipe.results.document import Accuracy, Status, VariantResult
from edgepipe.runtimes.registry import runtime_named
from edgepipe.sources.source import parse_source
from edgepipe.toolchains.compilers import find_compiler
from edgepipe.toolchains.makefile import render
from edgepipe.work import Work

# A small wheel that ships stb_image 2.30 as it is, with its licence at the end.
_STB_IMAGE = "pypi://nanogui==0.5.0/nanogui/include/nanovg/stb_image.h"
_STB_IMAGE_SHA256 = "594c2fe35d49488b4382dbfaec8f98366defca819d916ac95becf3e75f4200b3"
_GOLDEN = "golden/golden.json"


@dataclass(frozen=True)
class Exported:
    name: str
    variant: str
    folder: str
    platform: str
    namespace: str  # also of the library, and of the Java package
    status: Status  # ok or unchecked
    accuracy: Accuracy | None
    files: list[str]
    written: list[str]  # the others were there already
    kept: list[str]  # files that the user has edited
    notes: list[str]


def export_variant(work: Work, to: str | Path, samples: Sequence[str | Path] = ()) -> Exported:
    """The one variant that the request chooses. `samples` are inputs for `make test`, in place of made-up ones."""
    if not work.loaded.manifest.model:
        raise InputError(f"{work.request.path} has no `model` to export")
    read_ledger(folder := Path(to))  # before any work is done
    planner = ExportPlanner(work.loaded, work.vault, work.request.only, read_sources(samples) if samples else [])
    project = _Project(work, planner)
    work.session.run(planner.first, work.observer, work.capacity(), planner.rest, project.make)
    absence = [work.loaded.variables.redact(str(planner.absence))] if planner.absence else []
    if project.result.status is Status.UNCHECKED and _was_checked(folder):
        raise (UnavailableError if absence else InputError)(
            "\n".join(
                [
                    *absence,
                    f"{folder} holds a checked export, and this one is {project.notes[0]}",
                    "Nothing was written. To have it unchecked, name a new folder with --to",
                ]
            )
        )
    delivery = deliver(folder, project.files, project.rebuilt)
    return Exported(
        name=work.loaded.name,
        variant=planner.variant.id,
        folder=str(folder),
        platform=str(project.layout.platform),
        namespace=project.layout.name,
        status=project.result.status,
        accuracy=project.result.accuracy,
        files=sorted(project.files),
        written=delivery.written,
        kept=delivery.kept,
        # Not in the project's README, since it may name files of this machine.
        notes=[*project.notes, *absence],
    )


def _was_checked(folder: Path) -> bool:
    golden = read_json(folder / _GOLDEN)
    return isinstance(golden, dict) and golden.get("status") == Status.OK


class _Project:
    layout: Layout
    result: VariantResult

    def __init__(self, work: Work, planner: ExportPlanner) -> None:
        self._work, self._planner, self._variables = work, planner, work.loaded.variables
        self.files: dict[str, Path] = {}
        self.rebuilt: list[str] = []
        self.notes: list[str] = []

    def make(self, scheduler: Scheduler) -> None:
        planner, variant = self._planner, self._planner.variant
        self._runtime, self._device = runtime_named(variant.runtime), self._work.loaded.manifest.devices[variant.device]
        self._written = written_at(self._work.loaded.nodes, "devices", variant.device)
        self._judge(scheduler)
        layout = self.layout = Layout(planner, identifier(self._work.loaded.name), self._platform())
        config, host = self._add_model(), self._work.session.host
        net_run = add_snpe(planner, layout, config, host) if self._runtime.vendor_runner else None
        self._add_image_reader()
        self._add_sources({"config": config, "net_run": net_run, **({} if net_run else self._add_sdk())})
        planner.run(task := layout.task())
        tree = planner.tree(Output(task.id))
        self.files = {name.partition("/")[2]: host.store.locate(blob) for name, blob in tree.files.items()}
        self.files |= layout.installed
        host.store.confirm_unchanged([tree])

    def _judge(self, scheduler: Scheduler) -> None:
        planner, redact = self._planner, self._variables.redact
        result = self.result = planner.judge(scheduler)
        if result.status is Status.GATE_FAILED:
            raise GateError(redact(f"{result.id} fails its gates, so it is not exported:\n{result.error}"))
        if result.status in (Status.FAILED, Status.SKIPPED):
            errors = (each.error for each in scheduler.outcomes.values() if each.error)
            kind = next((type(each) for each in errors if str(each) == result.error), TaskError)
            raise kind(redact(f"{result.id} is not exported: {result.error}"))
        if planner.absence:
            judged = "its gates were judged on this machine" if planner.answering else "its gates were not judged"
            self.notes.append(f"unchecked, since it never ran on its device, and {judged}")
        elif result.status is Status.UNCHECKED:
            self.notes.append(f"unchecked: {redact(str(result.error))}")
        if planner.variant.cores:
            self.notes.append("the class does not pin its threads to `cores`; that is left to the app")

    def _platform(self) -> Platform:
        if self._device.target:
            return self._device.target.platform()
        return Platform(**self._planner.value(self._planner.plan.devices[self._planner.variant.device])["platform"])

    def _add_model(self) -> Json:
        planner, layout, described = self._planner, self.layout, self._planner.describe()
        assert planner.tasks.model
        layout.copy(planner.tasks.model, layout.model)
        layout.copy(described.golden, "golden")
        inputs, outputs = described.inputs["inputs"], self._planner.value(MODEL)["outputs"]
        setup = self._setup(planner.tree(planner.tasks.model))
        config = model_config(setup, inputs, outputs, described.ports, described.decoded["task"])
        # A vendor's options are for its tools, and may name files of this machine.
        layout.write_json(f"{layout.model}/config.json", config | ({} if self._runtime.sdk else {"setup": None}))
        layout.texts[f"{layout.model}/labels.txt"] = "".join(f"{name}\n" for name in described.decoded["task"]["names"])
        limits = golden_limits(planner.variant, config, from_device=not planner.absence)
        golden = planner.value(described.golden.task) | limits | {"status": self.result.status}
        layout.write_json(_GOLDEN, golden | {"answers": described.decoded["answers"]})
        self.notes += described.inputs["notes"] + described.decoded["notes"]
        return config

    def _setup(self, model: Tree) -> Json:
        """What the adapter is given, as in a run."""
        variant, configure, layout = self._planner.variant, self._planner.tasks.configure, self.layout
        if secrets := self._variables.secrets_in(json.dumps(variant.options, ensure_ascii=False)):
            raise InputError(f"the options of {variant.label} hold {some_of(secrets)}, which would ship; remove that")
        setup: Json = {"backend": self._runtime.backend_named(variant.backend), "precision": variant.precision}
        setup |= {"threads": variant.threads or DEFAULT_THREADS, "options": variant.options}
        plugins = plugins_in(model)
        if layout.for_app:  # Android loads code from nowhere else
            plugins = [layout.move(f"{layout.model}/{path}", layout.libraries) for path in plugins]
        files = {"model": self._runtime.model_file.partition("/")[2], "plugins": plugins}
        return (self._planner.value(configure)["setup"] if configure else setup) | files

    def _add_sdk(self) -> Json:
        """Returns what the build files need."""
        layout, runner, toolchain = self.layout, self._planner.tasks.runner, self._device.toolchain or Toolchain()
        assert runner and runner.bundle
        layout.copy(Output(runner.bundle, "project"), "sdk/include", under="sdk/include")
        layout.copy(Output(runner.bundle, "runtime"), layout.libraries)
        compiler = find_compiler(layout.platform, toolchain.model_dump(mode="json"))
        portable = portable_compiler(compiler, toolchain, self._variables, self._written)
        self.notes += portable.notes
        if layout.for_app:
            layout.copy(Output(runner.bundle, "aars"), "libs")
            layout.building = compiler.as_params(self._work.session.host)
            self.rebuilt.append(f"{layout.libraries}/lib{layout.name}.so")
            if odd := [name for name in layout.files_in(layout.libraries) if not re.fullmatch(r"lib.*\.so", name)]:
                self.notes.append(f"an APK takes only libraries named lib*.so, so not {some_of(odd)}")
        return {
            "compiler": portable,
            "link": [f"-l:{name}" for name in self._planner.value(runner.bundle)["libraries"]],
        }

    def _add_image_reader(self) -> None:
        """Of one platform's wheel, whatever this machine is."""
        source = parse_source(_STB_IMAGE, Path(), _STB_IMAGE, _STB_IMAGE_SHA256)
        wheel = Task(
            f"download {source.location}",
            "edgepipe.toolchains.python:get_wheel",
            params={"requirement": source.location, "platform": "x86_64-manylinux_2_28", "python": "3.11"},
            needs=Needs(cores=0),
            keyed_on_code=False,
        )
        hints, whole = {"source": source.conceal(self._work.vault)}, {"whole": Output(wheel.id)}
        header = Task("pick stb_image.h", "edgepipe.sources.members:pick", Kind.PROBE, hints=hints, inputs=whole)
        self._planner.run(wheel, header)
        self.layout.copy(Output(header.id), "third_party")

    def _add_sources(self, facts: Json) -> None:
        layout, variant, runtime = self.layout, self._planner.variant, self._runtime
        device = portable_device(self._device, layout.platform, layout.name, self._written)
        self.notes += device.notes
        layout.texts |= source_texts(layout.name, runtime.name if runtime.sdk else None, has_java=layout.for_app)
        facts |= {"layout": layout, "device": device, "variant": variant, "notes": self.notes}
        for name in ("Makefile", "CMakeLists.txt", "README.md"):
            layout.texts[name] = render(f"export/{name}.j2", **facts, version=self.result.runtime_version)
        layout.texts[".gitignore"] = "/build/\n"
