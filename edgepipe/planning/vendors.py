"""What a runtime takes from the user's machine: an installed SDK, and the files that its options name."""

import os

from edgepipe.engine.task import Output
from edgepipe.errors import InputError
from edgepipe.manifest.nodes import problem_at
from edgepipe.manifest.variants import Variant
from edgepipe.planning.builder import Builder
from edgepipe.runtimes.registry import runtime_named
from edgepipe.runtimes.runtime import VendorRunner
from edgepipe.toolchains.installed import InstalledSdk


def plan_sdk(builder: Builder, label: str, runtime: str) -> InstalledSdk | None:
    """None for a runtime that our own harness runs."""
    vendor, name = runtime_named(runtime).vendor_runner, label if label in builder.manifest.sdks else runtime
    if vendor and name not in builder.sdks:
        lab, own = builder.vault.lab, None
        try:
            own = builder.sdks[name] = _find(builder, vendor, name)
        except InputError as error:
            if not lab:
                builder.sdks[name] = InstalledSdk("", None, (builder.refusal(f"find the {name} SDK", str(error)),))
        if lab:
            builder.sdks[name] = lab.choose_sdk(name, own)
    return builder.sdks[name] if vendor else None


def require_sdks(builder: Builder, runtimes: list[tuple[str, str]]) -> None:
    """Takes labels with their runtimes. If each lacks its SDK, nothing is worth a download or a step."""
    sdks = [plan_sdk(builder, label, runtime) for label, runtime in dict.fromkeys(runtimes)]
    if all(sdk and sdk.after for sdk in sdks):
        tokens = [builder.tasks[task].params["message"] for sdk in sdks if sdk for task in sdk.after]
        if tokens:
            raise InputError("\n".join(map(builder.vault.reveal, dict.fromkeys(tokens))))


def _find(builder: Builder, vendor: VendorRunner, name: str) -> InstalledSdk:
    if unset := builder.loaded.variables.unset_under(("sdks", name)):
        raise InputError("\n".join([*map(str, unset), vendor.how_to_get]))
    stated = builder.manifest.sdks.get(name, {}).get("any")
    folder = os.path.join(stated.source.location, stated.source.member) if stated else None
    try:
        place, identity = vendor.find(folder, stated.python if stated else None)
    except InputError as error:
        raise InputError(
            str(problem_at(builder.loaded.nodes, ("sdks", name), str(error)) if stated else error)
        ) from None
    return InstalledSdk.found(builder.vault, place, identity)


def plan_option_files(builder: Builder, variant: Variant) -> dict[str, Output]:
    return {
        "-".join(map(str, keys)): builder.source(("runtimes", variant.label, "options", *keys), source)
        for keys, source in variant.option_sources.items()
    }
