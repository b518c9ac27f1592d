from typing import Annotated, Literal

from pydantic import Field

from edgepipe.manifest.fields import OneOrMore, Section, SourceField, matching

Profile = Literal[
    "burst",
    "sustained_high_performance",
    "high_performance",
    "balanced",
    "low_balanced",
    "high_power_saver",
    "power_saver",
    "low_power_saver",
    "extreme_power_saver",
    "system_settings",
]


class Options(Section):
    perf_profile: Profile = Field("high_performance", description="SNPE's performance profile.")
    gpu_mode: Literal["float16", "hybrid"] = Field(
        "float16", description="hybrid stores in fp16, and computes in fp32."
    )
    process_domain: Literal["unsigned", "signed"] = Field(
        "unsigned", description="Of the DSP. A retail phone needs `unsigned`."
    )
    platform_options: OneOrMore[Annotated[str, matching(r"\w+:[^;\s]+", "NAME:VALUE")]] | None = Field(
        None, description="More of SNPE's platform options, each as NAME:VALUE."
    )
    converter: Literal["qairt-converter", "snpe-onnx-to-dlc"] | None = Field(
        None, description="Default: the first that the SDK has, and that takes every flag."
    )
    channels_last: dict[str, bool] = Field({}, description="By tensor, where its shape cannot show the DLC's layout.")
    per_channel: bool | None = Field(None, description="For weights. Default: on an HTP, if the quantizer can.")
    quantize_args: list[str] = Field([], description="For the quantizer.")
    prepare_args: list[str] = Field([], description="For the tool that makes the offline cache.")
    udo_configs: OneOrMore[SourceField] | None = Field(None, description="The JSON files of user-defined operators.")
    udo_packages: OneOrMore[SourceField] | None = Field(None, description="Their built packages, each with libs/.")
    hexagon: Annotated[int, Field(ge=60, le=199)] | None = Field(None, description="For a chip that edgepipe lacks.")
    sdk_target: str | None = Field(None, description="The folder under the SDK's bin/. Default: by the device's ABI.")
