"""The `model.task` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from edgepipe.errors import unknown
from edgepipe.manifest.fields import Count, OneOrMore, Section, Share, ShortForm

Positive = Annotated[float, Field(gt=0)]
Index = Annotated[int, Field(ge=0)]

_ANCHORS = {"ultraface": {"strides": [8, 16, 32, 64], "sizes": [[10, 16, 24], [32, 48], [64, 96], [128, 192, 256]]}}
_SPLIT_KEYS = ("boxes", "scores", "class_ids", "box", "anchors", "background")
_KEYS = {
    "raw": (),
    "classification": ("output", "activation"),
    "landmarks": ("output", "order", "units", "normalize_by"),
    "detection": ("style", "output", *_SPLIT_KEYS, "units", "activation", "min_score", "nms_iou", "max_detections"),
}


class Anchors(Section):
    strides: OneOrMore[Count] = Field(description="Of each grid, in the input's pixels.")
    sizes: list[OneOrMore[Positive]] = Field(description="For each grid, the sides of its square anchors.")
    variances: tuple[Positive, Positive] = Field((0.1, 0.2), description="For the centre, and for the size.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.sizes) != len(self.strides):
            raise ValueError("sizes needs one list for each stride")
        return self


def _named_anchors(given: Any) -> Any:
    if isinstance(given, str) and given not in _ANCHORS:
        raise ValueError(unknown("set of anchors", given, _ANCHORS) + ", or give `strides` and `sizes`")
    return _ANCHORS[given] if isinstance(given, str) else given


class ModelTask(Section):
    name: Literal["raw", "classification", "landmarks", "detection"] = Field(
        "raw", description="`raw` compares the outputs as numbers alone."
    )
    output: str | None = Field(None, description="The output with the class scores, the points or YOLO's rows.")
    units: Literal["fraction", "pixels", "centered"] | None = Field(
        None, description="Coordinates span the input from 0 to 1, in its pixels, or from -1 to 1."
    )
    order: Literal["xyxy", "xxyy", "xyzxyz"] = Field("xyxy", description="Of the landmarks' values.")
    normalize_by: tuple[Index, Index] | None = Field(None, description="The two points whose distance divides `nme`.")
    style: Literal["yolov5", "yolov8", "yolov10", "boxes_scores"] | None = Field(
        None, description="How a detector lays out its outputs. Default: found from their shapes."
    )
    boxes: str | None = Field(None, description="The output with four numbers for each box.")
    scores: str | None = Field(None, description="The output with each box's score for each class.")
    class_ids: str | None = Field(None, description="The output with each box's class, where it has one score.")
    box: Literal["xyxy", "yxyx", "cxcywh"] = Field("xyxy", description="What the four numbers in `boxes` are.")
    anchors: Annotated[Anchors, ShortForm(_named_anchors, lambda _: {"enum": list(_ANCHORS)})] | None = Field(
        None, description="`boxes` holds offsets from these, as in SSD."
    )
    background: Literal["first", "last", "none"] | None = Field(None, description="Which score is for no object.")
    activation: Literal["sigmoid", "softmax", "none"] | None = Field(
        None, description="Turns logits into scores. Default: none for a detector, and found for a classifier."
    )
    min_score: Annotated[float, Field(gt=0, le=1)] = Field(0.25, description="The least score of a detection.")
    nms_iou: Share = Field(0.45, description="Boxes of one class that overlap by more are the same object.")
    max_detections: Count = Field(300, description="For each photo.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        stated = self.model_fields_set - {"name"}
        if foreign := sorted(stated - set(_KEYS[self.name])):
            owners = " or ".join(name for name, keys in _KEYS.items() if foreign[0] in keys)
            raise ValueError(f"{foreign[0]} is for {owners}, and the task's name is {self.name}")
        split = sorted(stated & set(_SPLIT_KEYS)) or ["style: boxes_scores"] * (self.style == "boxes_scores")
        if split and (self.output or self.style not in (None, "boxes_scores")):
            raise ValueError(f"{split[0]} is for separate `boxes` and `scores`; YOLO's styles have one `output`")
        if self.anchors and stated & {"box", "units"}:
            raise ValueError("offsets from anchors have no `box` and no `units`; remove them")
        if self.normalize_by and self.normalize_by[0] == self.normalize_by[1]:
            raise ValueError("normalize_by takes two different points, such as the outer corners of the eyes")
        return self
