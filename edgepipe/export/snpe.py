"""SNPE's own program runs the model, so its project compiles nothing for the device."""

import shlex

from edgepipe.engine.context import Host, Probe
from edgepipe.engine.task import Json, Output
from edgepipe.errors import InputError, TaskError
from edgepipe.export.layout import Layout
from edgepipe.export.plan import ExportPlanner
from edgepipe.runtimes.snpe.bundle import NET_RUN
from edgepipe.runtimes.snpe.chips import ON_HEXAGON
from edgepipe.runtimes.snpe.dlc import RECORD
from edgepipe.runtimes.snpe.netrun import NetRun, environment
from edgepipe.runtimes.snpe.sdk import Sdk
from edgepipe.toolchains.makefile import make_text

_AARS = ("lib/android/snpe-release.aar", "android/snpe-release.aar")


def add_snpe(planner: ExportPlanner, layout: Layout, config: Json, host: Host) -> str:
    """Returns the command that runs the model on the device, as Makefile text."""
    runner, model, setup = planner.tasks.runner, planner.tasks.model, config["setup"]
    assert runner and runner.bundle and runner.sdk and model
    bundle, skeletons = planner.value(runner.bundle), Output(runner.bundle, "support")
    if setup["backend"] in ON_HEXAGON and bundle["no_dsp"]:
        raise TaskError(bundle["no_dsp"])
    if runner.sdk.place not in host.vault:
        raise InputError("only a worker has the SNPE SDK; export on that machine, or set SNPE_ROOT here too")
    sdk = Sdk.of(Probe({"sdk place": runner.sdk.place, "sdk": runner.sdk.identity}, {}, {}, host.store.locate, host))
    layout.copy(Output(runner.bundle, "program"), "sdk/bin")
    layout.copy(skeletons, "sdk/dsp")
    if layout.for_app:
        layout.copy(skeletons, layout.libraries)  # an app has no other folder that the DSP may read
        layout.installed |= {f"libs/{aar.name}": aar for aar in map(sdk.root.joinpath, _AARS) if aar.is_file()}
    layout.copy(Output(runner.bundle, "runtime"), layout.libraries)

    net_run = NetRun(sdk, setup, bundle, planner.value(runner.check)["accepts"] if runner.check else None)
    record = host.store.locate(planner.tree(model).files[f"model/{RECORD}"])
    names = [each["in_file"]["name"] for each in config["outputs"]]
    flags, first_line = net_run.model_flags(layout.libraries, names, record)
    arguments = ["--container", f"{layout.model}/{setup['model']}", "--input_list", "build/raw/inputs.txt"]
    arguments += ["--output_dir", "build/raw/out", *net_run.backend_flags(), *flags]
    variables = environment(f"$PWD/{layout.libraries}", "$PWD/sdk/dsp" if layout.files_in("sdk/dsp") else None)
    heading = f"echo {shlex.quote(first_line.strip())}; " if first_line else ""
    commands = (
        f"{{ {heading}cat build/raw/list.txt; }} > build/raw/inputs.txt",
        *(f'export {name}="{value}"' for name, value in variables.items()),
        shlex.join([f"sdk/bin/{NET_RUN}", *arguments]),
    )
    return make_text(" && ".join(commands))
