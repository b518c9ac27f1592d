from edgepipe.profiling.profiler import Profiler

PROFILER = Profiler(("cpu",), "it has no other backend")
