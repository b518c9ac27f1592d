from edgepipe.engine.task import Needs, Output, Process, Task
from edgepipe.manifest.fields import Section
from edgepipe.runtimes.runtime import Runtime


class Options(Section):
    accumulate_in_double: bool = False


def model_tasks(request):
    convert = Task(
        f"convert {request.label}",
        f"{__package__}.convert:convert",
        inputs={"model": request.canonical},
        needs=Needs(Process.SHARED, tools=("onnx", "numpy")),
    )
    return Output(convert.id), [convert]


RUNTIME = Runtime(
    name="dense",
    package="numpy",
    precisions={"cpu": ("fp32",)},
    aliases={},
    options=Options,
    has_converter=False,
    model_file="model/weights.npz",
    model_tasks=model_tasks,
    adapter=f"{__package__}.adapter:DenseAdapter",
    sdk=None,
)
