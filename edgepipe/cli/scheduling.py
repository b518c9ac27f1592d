"""schedule."""

from pathlib import Path
from typing import Any

import click

from edgepipe.cli.options import out_option
from edgepipe.cli.output import emit, json_option, printable, say
from edgepipe.errors import InputError, some_of


@click.command()
@click.argument("path", metavar="FILE", type=Path)
@click.option(
    "--format", "kind", type=click.Choice(["systemd", "cron", "github"]), default="systemd", show_default=True
)
@click.option("--to", type=Path, metavar="DIR", help="Where to write the files. [default: schedules]")
@click.option("--install", is_flag=True, help="Also put them where the scheduler finds them.")
@click.option("--locked", is_flag=True, help="Make each run refuse what differs from the lock file.")
@click.option("--env-file", type=Path, metavar="FILE", help="Lines of NAME=value for each run, such as its secrets.")
@click.option("--requirement", metavar="URL", help="For github: what pip installs edgepipe from.")
@click.option("--runs-on", default="self-hosted", metavar="LABELS", show_default=True, help="For github: its runner.")
@out_option
@json_option
def schedule(path: Path, kind: str, to: Path | None, install: bool, **options: Any) -> None:
    """Write a systemd timer, a crontab line or a GitHub workflow that runs FILE."""
    from edgepipe.manifest.pipeline import load_suite
    from edgepipe.schedules.files import CRON, GITHUB, SYSTEMD, Job, files_for
    from edgepipe.schedules.install import activate, installed_folder, write_files

    if to and install:
        raise InputError("--install chooses the scheduler's own folder; leave out --to")
    job = Job(load_suite(path), **options)
    if job.env_file and not job.env_file.is_file():
        raise InputError(f"--env-file {job.env_file}: no such file")
    folder = installed_folder(job, kind) if install else to or Path("schedules")
    files = files_for(job, kind, folder)
    paths = write_files(job, files, folder)
    if install:
        activate(job, kind, files)
    lines = [f"Wrote {each}" for each in paths]
    if kind == CRON:
        lines.append(files[f"{job.unit}.cron"].strip())
    if not install:
        lines.append("Nothing is installed. To do that, run this again with --install.")
    else:
        lines.append(
            {
                CRON: "That line is now in your crontab.",
                SYSTEMD: "The timer is on. For it to run while you are logged out: loginctl enable-linger",
                GITHUB: "Commit and push it. GitHub reads its times as UTC.",
            }[kind]
        )
    if job.variables and not job.env_file:
        where = "the repository's secrets" if kind == GITHUB else "a file, and name that with --env-file"
        lines.append(
            f"A scheduled run does not have your shell's {some_of(job.variables)}. Put what it needs in {where}."
        )
    say("\n".join(map(printable, lines)))
    emit({"format": kind, "cron": job.cron, "files": list(map(str, paths)), "installed": install})


COMMANDS = (schedule,)
