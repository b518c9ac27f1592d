from edgepipe.profiling.profiler import Profiler

PROFILER = Profiler(
    ("cpu",),
    "its callbacks come when the work is queued, not when it is done",
    note="these are the commands that MNN lowers layers to; a Raster only moves data",
    why_nothing="it has no callbacks for a model with branches, loops or shapes that depend on the data",
)
