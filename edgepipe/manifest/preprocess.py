"""The `preprocess` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from edgepipe.manifest.fields import FunctionField, OneOrMore, Section, ShortForm

Size = OneOrMore[Annotated[int, Field(ge=1, le=16384)]]
PerChannel = OneOrMore[float]


class Resize(Section):
    mode: Literal["stretch", "short_side", "letterbox"] = Field(
        "stretch", description="`short_side` then keeps the middle, and `letterbox` adds bars."
    )
    size: Size | None = Field(None, description="One number, or [height, width]. Default: the model's.")
    interpolation: Literal["nearest", "bilinear", "bicubic", "area", "lanczos"] = Field(
        "bilinear", description="As Pillow does them."
    )
    pad: int = Field(114, ge=0, le=255, description="The grey of a letterbox's bars.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.size and len(self.size) > (1 if self.mode == "short_side" else 2):
            raise ValueError("size is one number, or [height, width] for stretch and letterbox")
        if "pad" in self.model_fields_set and self.mode != "letterbox":
            raise ValueError("pad applies to mode: letterbox only")
        return self


def _resize(given: Any) -> Any:
    if isinstance(given, dict):
        return given
    return {"mode" if isinstance(given, str) and not given.isdigit() else "size": given}


def _resize_schema(full: Any) -> Any:
    return {"anyOf": [full["properties"]["mode"], full["properties"]["size"]]}


class Preprocess(Section):
    resize: Annotated[Resize, ShortForm(_resize, _resize_schema)] = Field(
        default_factory=Resize, description="How the photo is scaled."
    )
    crop: Size | None = Field(
        None, description="The middle to keep, which must be the model's size. One number, or [height, width]."
    )
    color: Literal["rgb", "bgr", "gray"] | None = Field(None, description="Default: rgb, or gray for one channel.")
    mean: PerChannel = Field([0.0], description="(pixel - mean) / std on 0-255 pixels, in the order of `color`.")
    std: PerChannel = Field([1.0], description="One number, or one for each channel, as for `mean`.")
    transpose: bool = Field(False, description="Swaps rows and columns at the end, for a model from MATLAB.")
    function: FunctionField | None = Field(
        None, description="Instead of the rest, as FILE:FUNCTION: a file in, `{input name: array}` out."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.function and len(self.model_fields_set) > 1:
            raise ValueError("a function does all of the preprocessing; remove the other keys")
        if self.crop and len(self.crop) > 2:
            raise ValueError("crop is one number, or [height, width]")
        if {len(self.mean), len(self.std)} - {1, 3}:
            raise ValueError("mean and std are one number each, or one per channel")
        if min(self.std) < 1 or any(0 < mean < 1 for mean in self.mean):
            raise ValueError(
                "mean and std apply to pixels of 0 to 255, as (pixel - mean) / std. Multiply values meant for "
                "pixels of 0 to 1 by 255 (0.485 is 123.675), and invert a scale factor (0.0078 is 127.5)"
            )
        return self
