"""`method: vendor`: LiteRT's own quantizer, in an environment of its own, on edgepipe's samples."""

from importlib import resources

from edgepipe.engine.context import HostContext
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.steps.environments import environment, tool_variables


def calibrate(context: HostContext) -> Made:
    python = environment(context, context.values["packages"]) / "bin" / "python"
    # Nothing else of edgepipe is there.
    for package, file in (("edgepipe.runner", "tensors.py"), (str(__package__), "quantizer.py")):
        (target := context.folder.joinpath("programs", *package.split("."), file)).parent.mkdir(parents=True)
        target.write_bytes(resources.files(package).joinpath(file).read_bytes())
    made = context.folder / "quantized.tflite"
    files = map(str, (context.copy("model") / "model.tflite", context.path("samples"), made, context.cores))
    env = tool_variables() | {"PYTHONPATH": str(context.folder / "programs")}
    context.run(
        "LiteRT's quantizer", [str(python), "-m", f"{__package__}.quantizer", *files], env=env, shown="litert-quantizer"
    )
    return Made({OUT: made})
