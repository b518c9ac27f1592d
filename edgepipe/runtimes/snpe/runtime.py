from edgepipe.models.formats import DLC
from edgepipe.runtimes.runtime import ReadyFormat, Runtime, VendorRunner
from edgepipe.runtimes.snpe.chips import hardware_lacks
from edgepipe.runtimes.snpe.options import Options
from edgepipe.runtimes.snpe.sdk import HOW_TO_GET, find_sdk
from edgepipe.runtimes.snpe.tasks import MODEL_FILE, model_tasks

RUNTIME = Runtime(
    name="snpe",
    package=None,
    # The GPU stores its tensors in fp16 in either of its modes.
    precisions={"cpu": ("fp32", "int8"), "gpu": ("fp16",), "dsp": ("int8", "w8a16", "fp16"), "aip": ("int8",)},
    aliases={"npu": "dsp", "htp": "dsp"},
    options=Options,
    has_converter=True,
    model_file=MODEL_FILE,
    model_tasks=model_tasks,
    adapter=None,
    sdk=None,
    count_macs=f"{__package__}.dlc:count_macs",
    instead_of_plugins="name its own packages in `options.udo_packages`",
    calibrates_itself=True,
    ready=ReadyFormat(DLC, f"{__package__}.ready:adopt"),
    hardware_lacks=hardware_lacks,
    vendor_runner=VendorRunner(find_sdk, HOW_TO_GET, f"{__package__}.bundle:choose_files", f"{__package__}.job:run"),
)
