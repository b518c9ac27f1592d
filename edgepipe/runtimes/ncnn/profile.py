from edgepipe.profiling.profiler import Profiler

PROFILER = Profiler(
    ("cpu",),
    "only a special build reads the GPU's timestamps",
    note="ncnn has no profiler, so each layer is run by itself, in order; its time includes repacking its inputs",
)
