"""worker and cluster."""

import socket
from pathlib import Path

import click

from edgepipe.cli.output import emit, json_option, printable, say, table
from edgepipe.cluster import require_dask


def _log(line: str) -> None:
    click.echo(printable(line), err=True)


@click.command()
@click.argument("address")
@click.argument("path", metavar="[FILE]", type=click.Path(path_type=Path, readable=False), required=False)
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to offer. [default: all]")
@click.option("--name", default=socket.gethostname, help="What messages call it. [default: the host's name]")
@click.option("--adb/--no-adb", default=True, show_default=True, help="Offer the phones that adb has.")
def worker(address: str, path: Path | None, jobs: int | None, name: str, adb: bool) -> None:
    """Offer this host's cores, SDKs and devices to a cluster.

    FILE has this host's `devices` and `sdks`. Default: edgepipe.local.yaml in the current folder, if there is one.
    """
    require_dask()
    from edgepipe.cli.progress import Lines
    from edgepipe.cluster.equipment import Equipment
    from edgepipe.cluster.network import Endpoint
    from edgepipe.cluster.serve import serve_worker
    from edgepipe.manifest.layers import LOCAL_FILE

    file = path or (Path(LOCAL_FILE) if Path(LOCAL_FILE).exists() else None)
    serve_worker(Endpoint.parse(address), Equipment(name, file, jobs, adb), Lines(), _log)


@click.group()
def cluster() -> None:
    """Set up a cluster, start its scheduler, or list its workers."""
    require_dask()


@cluster.command()
@json_option
def certificate() -> None:
    """Make the key that a lab's hosts know each other by."""
    from edgepipe.cluster.network import CERTIFICATE, make_certificate

    path = make_certificate()
    say(
        f"Wrote {path}, valid for a year. Copy it to that place on each host, or name it in {CERTIFICATE}.\n"
        "Keep it secret: whoever has it can run any code on the workers."
    )
    emit({"path": str(path)})


@cluster.command()
@click.argument("address", default="tcp://127.0.0.1:8786")
def scheduler(address: str) -> None:
    """Start the scheduler. Other hosts reach it only through tls://."""
    from edgepipe.cluster.network import Endpoint
    from edgepipe.cluster.serve import serve_scheduler

    serve_scheduler(Endpoint.parse(address), _log)


@cluster.command()
@click.argument("address")
@json_option
def status(address: str) -> None:
    """List the workers, with their SDKs and devices."""
    from edgepipe.engine.cache import Cache
    from edgepipe.engine.session import open_session
    from edgepipe.engine.vault import Vault

    with open_session(Cache(), vault := Vault(), "cluster status", address):
        assert vault.lab
        offers, refused = [each.offer for each in vault.lab.members], vault.lab.refused
    rows = []
    for offer in offers:
        rows.append([offer.name, f"{offer.cores} cores", offer.system[0]])
        rows += [["", f"{name} SDK", identity["version"]] for name, identity in offer.sdks.items()]
        rows += [["", url, facts.summary() if facts else "has not answered"] for url, facts in offer.devices.items()]
    say(table([list(map(printable, row)) for row in rows], "<<<"))
    workers = [{key: getattr(each, key) for key in ("name", "cores", "sdks", "devices")} for each in offers]
    emit({"workers": workers, "refused": refused})


COMMANDS = (worker, cluster)
