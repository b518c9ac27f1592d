"""devices and doctor."""

import re
from pathlib import Path

import click

from edgepipe.cli.output import emit, json_option, printable, say, settings_option, table
from edgepipe.errors import ExitCode, InputError
from edgepipe.sizes import size

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
@click.argument("places", metavar="[FILE | URL]...", nargs=-1)
@settings_option
@json_option
def devices(places: tuple[str, ...], settings: tuple[str, ...]) -> None:
    """List the devices of a manifest, or this machine and the attached phones."""
    from edgepipe.devices.inventory import attached_devices, probe_all
    from edgepipe.devices.pools import list_pool
    from edgepipe.devices.transport import Address
    from edgepipe.manifest.devices import URL_FORMS, URL_PATTERN
    from edgepipe.manifest.load import load_manifest
    from edgepipe.planning.devices import address_from

    addresses, pools = [] if places else attached_devices(), []
    for place in places:
        if re.fullmatch(URL_PATTERN, place):
            addresses.append(Address(place, place))
        elif "://" in place:
            raise InputError(f"expected a manifest, {URL_FORMS}")
        else:
            for name, device in load_manifest(Path(place), settings).manifest.devices.items():
                if device.wanted:
                    pools += list_pool(address_from(name, device), device.wanted)
                else:
                    addresses.append(address_from(name, device))
    listed = [*probe_all(addresses), *pools]
    rows = [["device", "model", "system", "abi", "cores", "page", "glibc", "python", "free"]]
    for name, facts in ((each.name, each.facts) for each in listed if each.facts):
        cells = (
            " ".join(filter(None, (facts.model or facts.cpu, facts.soc, "(emulated)" * facts.emulated))),
            f"android, API {facts.api}" if facts.api else facts.os,
            facts.platform().abi,
            "+".join(str(len(cluster)) for cluster in facts.clusters) if len(facts.clusters) > 1 else facts.cores,
            facts.page_size and f"{facts.page_size // 1024} KB",
            facts.glibc,
            facts.python,
            facts.free_mb and size(facts.free_mb * 10**6),
        )
        rows.append([name, *(printable(str(cell or "-")) for cell in cells)])
    problems = [printable(each.problem) for each in listed if each.problem]
    say("\n\n".join(filter(None, (table(rows, "<<<<>>>>>") * (len(rows) > 1), "\n".join(problems)))))
    emit({"devices": listed})


@click.command()
@click.argument("path", metavar="[FILE]", type=click.Path(path_type=Path, readable=False), required=False)
@settings_option
@json_option
def doctor(path: Path | None, settings: tuple[str, ...]) -> None:
    """Check tools, SDKs and devices, and say how to fix what is wrong."""
    from edgepipe.cli.progress import showing_progress
    from edgepipe.doctor import examine

    with showing_progress() as observer:
        findings = examine(path, settings, observer)
    rows = [
        [click.style(each.state, fg=_COLOURS[each.state]), each.subject, line] if number == 0 else ["", "", line]
        for each in findings
        for number, line in enumerate(printable(each.message).splitlines())
    ]
    say(table(rows, "<<<"))
    status = ExitCode.FAILED if any(each.state == "problem" for each in findings) else ExitCode.OK
    emit({"findings": findings, "exit_status": int(status)})
    click.get_current_context().exit(status)


COMMANDS = (devices, doctor)
