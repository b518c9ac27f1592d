"""Settles how a variant runs, once its device's facts are known."""

from edgepipe.devices.facts import Facts
from edgepipe.engine.context import Probe
from edgepipe.engine.result import Result
from edgepipe.errors import UnavailableError
from edgepipe.runtimes.registry import runtime_named

DEFAULT_THREADS = 4


def configure(probe: Probe) -> Result:
    """The value holds only what can change the answers, since later keys cover it."""
    params, facts = probe.params, Facts(**probe.values["facts"])
    runtime = runtime_named(params["runtime"])
    backend = runtime.backend_named(params["backend"])
    if backend is None:
        raise UnavailableError(
            f"{runtime.name} has no {params['backend']} backend; it has {', '.join(runtime.precisions)}"
        )
    if lack := runtime.hardware_lacks(backend, params["precision"], facts):
        raise UnavailableError(lack)
    cpus = choose_cpus(params["cores"], facts)
    threads = params["threads"] or min(DEFAULT_THREADS, facts.cores, len(cpus) if cpus else facts.cores)
    setup = {"backend": backend, "precision": params["precision"], "threads": threads, "options": params["options"]}
    if runtime.vendor_runner:
        setup["threads"] = None
    hardware = {"arch": facts.arch, "cpu": facts.cpu, "features": facts.features}
    return Result(value={"setup": setup, "cpus": cpus, "hardware": hardware, "timed": not runtime.is_emulator(facts)})


def choose_cpus(cores: str | None, facts: Facts) -> list[int] | None:
    """Little is the slowest cluster, and big is all the others."""
    if cores in (None, "all"):
        return None
    if not facts.clusters:
        raise UnavailableError(f"{facts.os} cannot pin threads to {cores} cores; remove `cores`")
    if cores == "big":
        return sorted(cpu for cluster in facts.clusters[:-1] or facts.clusters for cpu in cluster)
    if len(facts.clusters) == 1:
        raise UnavailableError("all cores of this device are alike, so it has no little ones; remove `cores`")
    return sorted(facts.clusters[-1])
