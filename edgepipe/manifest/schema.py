"""Every key of a manifest."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from edgepipe.manifest.devices import Device, Sdks
from edgepipe.manifest.fields import (
    Cosine,
    Count,
    FunctionField,
    InnerPath,
    Name,
    OneOrMore,
    Section,
    Share,
    ShortForm,
    SourceField,
    matching,
    stands_for,
)
from edgepipe.manifest.layers import SHORT_FORMS
from edgepipe.manifest.nightly import Regression, Schedule, ScheduleField
from edgepipe.manifest.preprocess import Preprocess
from edgepipe.manifest.task import ModelTask

Format = Literal["onnx", "caffe", "tensorflow", "keras", "tflite", "pytorch", "timm", "mnn", "ncnn", "dlc"]
Precision = Literal["fp32", "fp16", "int8", "w8a16"]
Requirement = Annotated[str, matching(r"[A-Za-z0-9][\w.\[\],-]*==[\w.+!]+", "pinned; write NAME==VERSION")]
VariableName = Annotated[str, matching(r"[A-Za-z_]\w*", "the name of an environment variable")]


class Step(Section):
    run: str = Field(
        min_length=1,
        description="For `sh -e`, in a private, empty folder. Its `{{ … }}` values are quoted for you.",
    )
    inputs: dict[Name, SourceField] = Field(
        {}, description="What it reads. It gets copies, and only these are watched for changes."
    )
    outputs: dict[Name, InnerPath] = Field(
        {}, description="The files or folders that it must write. A name that ends in / is made as a folder first."
    )
    requires: OneOrMore[Requirement] | None = Field(
        None, description="Packages as NAME==VERSION, for a Python environment of its own."
    )
    env: dict[VariableName, str] = Field(
        {},
        description="Besides these it sees only `PATH`, proxy and certificate settings, and a private `HOME`.",
    )
    cache: bool = Field(True, description="False runs it every time.")
    cores: Count = Field(1, description="How many cores it keeps busy.")
    memory_mb: int = Field(0, ge=0, description="How much memory it needs, for scheduling.")


class ModelInput(Section):
    shape: list[Count] | None = Field(
        None, description="Fixes open axes. An open first axis is the batch, and defaults to 1."
    )
    layout: Literal["nchw", "nhwc", "NCHW", "NHWC"] | None = Field(None, description="Default: found from the shape.")
    range: tuple[float, float] | None = Field(
        None, description="The lowest and the highest random value. Default: that of `preprocess`, or by the type."
    )
    value: OneOrMore[float] | None = Field(None, description="The same for every sample: one number, or all of them.")
    preprocess: Preprocess | None = Field(None, description="How a photo becomes this input, where there are several.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("range is [lowest, highest]")
        if self.value and (self.range or self.preprocess):
            raise ValueError("an input with a fixed value takes no range and no preprocess")
        if self.preprocess and self.preprocess.function:
            raise ValueError("a function makes all the inputs, so it belongs in the top-level preprocess")
        return self


class Model(Section):
    source: SourceField = Field(description="A model's file, or a folder with one.")
    format: Format | None = Field(None, description="Default: follows from the file's name.")
    weights: SourceField | None = Field(None, description="For a prototxt or a .param. Default: the file of that name.")
    reference: SourceField | None = Field(None, description="The float original of a ready or quantized file.")
    inputs: dict[str, ModelInput] = Field({}, description="By name, for what the model leaves open.")
    outputs: OneOrMore[str] | None = Field(
        None, description="Default: the model's own. Naming inner tensors cuts the graph there."
    )
    task: Annotated[ModelTask, stands_for(SHORT_FORMS["model", "task"])] = Field(
        default_factory=ModelTask, description="What the outputs mean, for metrics, gates and `predict`."
    )
    classes: SourceField | None = Field(
        None, description="Class names: one on each line, or a table of numbers and names."
    )


class DataSet(Section):
    source: OneOrMore[SourceField] = Field(description="Folders, globs, archives or list files.")
    count: Count | None = Field(None, description="How many of its files to use. Default: all.")
    crops: int = Field(1, ge=1, le=1000, description="Samples from each photo: the photo itself, then seeded crops.")


class Evaluation(DataSet):
    source: OneOrMore[SourceField] | None = Field(None, description="Default: files held out of calibration.")  # type: ignore[assignment]
    labels: SourceField | None = Field(None, description="A table of file names and labels, or COCO's JSON.")
    label_offset: int | None = Field(None, description="Added to each label. Default: detected.")


class Quantize(Section):
    method: Literal["auto", "minmax", "percentile", "mse", "kl", "vendor"] = Field(
        "auto", description="auto repairs a model that plain ranges would ruin."
    )
    percentile: float = Field(99.99, gt=50, le=100, description="For the method of that name.")
    keep_float: OneOrMore[str] | None = Field(None, description="Patterns for the names or types of layers.")


class Thresholds(Section):
    min_cosine: Cosine | None = Field(None, description="The cosine with the reference, averaged over samples.")
    min_centered_cosine: Cosine | None = Field(None, description="After subtracting the reference's mean over samples.")
    min_channel_cosine: Cosine | None = Field(
        None, description="For the small channels of an output that mixes scales."
    )
    max_error: Annotated[float, Field(ge=0)] | None = Field(None, description="Relative to the size of the reference.")
    min_agreement: Share | None = Field(None, description="Over samples where the float model is confident.")


class OutputGates(Thresholds):
    ignore: bool = Field(False, description="Judge the model by its other outputs and its metrics.")


class MetricGate(Section):
    max_drop: float | None = Field(None, description="Below the float model's own score.")
    max_rise: float | None = Field(None, description="Above it, for a metric where less is better.")
    min: float | None = Field(None, description="The lowest score that passes.")
    max: float | None = Field(None, description="The highest score that passes.")


class Gates(Thresholds):
    max_latency_ms: Annotated[float, Field(gt=0)] | None = Field(None, description="For the median.")
    outputs: dict[str, OutputGates] = Field({}, description="Thresholds for single outputs, by name.")
    metrics: dict[str, MetricGate] = Field({}, description="Bounds for metrics, by name.")


class Convert(Section):
    args: list[str] = Field([], description="Passed to the runtime's converter.")


QuantizeField = Annotated[Quantize, stands_for(SHORT_FORMS["quantize",])]


class RuntimeEntry(Section):
    runtime: str | None = Field(None, description="The runtime's name. Default: the label.")
    backend: OneOrMore[str] | None = Field(
        None, description="`cpu`, `gpu`, `npu` or the runtime's own name. Default: `cpu`, where it has that."
    )
    precision: OneOrMore[Precision] | None = Field(None, description="Default: the first that the backend can run.")
    threads: OneOrMore[Annotated[int, Field(ge=1, le=1024)]] | None = Field(
        None, description="For CPU backends. Default: the cores, up to 4."
    )
    cores: OneOrMore[Literal["all", "big", "little"]] | None = Field(
        None, description="`little` pins to the slowest cluster, `big` to all the others, and `all` does not pin."
    )
    devices: OneOrMore[str] | None = Field(None, description="Names from `devices`. Default: all of them.")
    options: dict[str, Any] = Field({}, description="The runtime's own settings.")
    plugins: OneOrMore[SourceField] | None = Field(None, description="Custom operators: libraries, or C or C++ source.")
    convert: Convert = Field(default_factory=Convert, description="For the runtime's converter.")
    quantize: QuantizeField | None = Field(None, description="Merged over the top-level section.")
    gates: Gates | None = Field(None, description="Merged over the top-level section.")


class Benchmark(Section):
    processes: int = Field(3, ge=1, le=100, description="Fresh processes for each variant.")
    warmup: int = Field(3, ge=0, description="Untimed runs after the first.")
    min_runs: Count = Field(10, description="Timed runs in each process, at least.")
    min_seconds: float = Field(0.5, ge=0, description="Each process also goes on for this long.")
    cool_below_c: float = Field(70, description="Each process waits until the device is this cool, and not throttled.")
    cool_seconds: float = Field(60, ge=0, description="The longest such wait.")


def _by_label(given: Any) -> Any:
    if isinstance(given, dict):
        return given
    labels = given if isinstance(given, list) else [given]
    if not all(isinstance(label, str) for label in labels):
        raise ValueError("expected a list of names, or a mapping from labels to settings (with no dashes)")
    if len(set(labels)) < len(labels):
        raise ValueError("a runtime is listed twice; give each a label, as in `mnn-fast: {runtime: mnn}`")
    return dict.fromkeys(labels)


_NAMES_SCHEMA = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}


class Manifest(Section):
    name: Name | None = Field(None, description="Names the results folder. Default: the file's stem.")
    extends: OneOrMore[str] | None = Field(
        None, description="Files that this one builds on. Mappings merge; everything else is replaced."
    )
    steps: dict[Name, Step] = Field({}, description="Your own cached commands. A manifest may hold nothing else.")
    model: Annotated[Model, stands_for(SHORT_FORMS["model",])] | None = Field(
        None, description="The trained model, and what its file leaves open."
    )
    preprocess: Preprocess | None = Field(
        None, description="How a photo becomes a tensor, for calibration, the reference and every variant."
    )
    calibration: Annotated[DataSet, stands_for(SHORT_FORMS["calibration",])] | None = Field(
        None, description="The samples that int8's ranges come from."
    )
    evaluation: Annotated[Evaluation, stands_for(SHORT_FORMS["evaluation",])] = Field(
        default_factory=Evaluation,
        description="The samples that accuracy is checked on. Default: held out of calibration, or random.",
    )
    quantize: QuantizeField = Field(default_factory=Quantize, description="How int8 is made.")
    metrics: dict[Name, FunctionField] = Field(
        {}, description="Your own, each as FILE:FUNCTION. Called as `f(outputs, labels, transforms)`."
    )
    devices: dict[Name, Annotated[Device, stands_for(SHORT_FORMS["devices", "*"])]] = Field(
        default_factory=lambda: {"host": Device(url="local")},
        min_length=1,
        description="Where the variants run. Default: `{host: local}`.",
    )
    sdks: dict[Name, Sdks] = Field(
        {}, description="By runtime or label: one SDK, or one for each platform, such as `android-arm64`."
    )
    runtimes: Annotated[dict[Name, RuntimeEntry], ShortForm(_by_label, lambda _: _NAMES_SCHEMA)] = Field(
        {}, description="By label. A list in `backend`, `precision`, `threads` or `cores` makes variants."
    )
    benchmark: Benchmark = Field(default_factory=Benchmark, description="How latency is measured.")
    gates: Gates = Field(
        default_factory=Gates, description="What a variant must reach to pass. The defaults depend on its precision."
    )
    regression: Regression = Field(default_factory=Regression, description="What counts as worse than earlier runs.")
    schedule: ScheduleField = Field(default_factory=Schedule, description="For unattended runs.")
