"""Writes a schedule's files, and hands them to the scheduler when asked."""

import os
import subprocess
from pathlib import Path

import platformdirs

from edgepipe.errors import InputError, TaskError
from edgepipe.results.files import write_text
from edgepipe.schedules.files import CRON, GITHUB, MARK, SYSTEMD, Job, repository_of


def installed_folder(job: Job, kind: str) -> Path:
    if kind == GITHUB:
        return repository_of(job) / ".github" / "workflows"
    return (
        platformdirs.user_config_path("systemd") / "user"
        if kind == SYSTEMD
        else platformdirs.user_config_path("edgepipe")
    )


def write_files(job: Job, files: dict[str, str], folder: Path) -> list[Path]:
    paths = [folder / name for name in files]
    if foreign := next((each for each in paths if each.exists() and MARK.encode() not in each.read_bytes()), None):
        raise InputError(f"{foreign} is not from `edgepipe schedule`; move it, or choose another folder with --to")
    # Schedules that are installed share one folder, whichever project they are of.
    if (script := folder / f"{job.unit}.sh") in paths and script.exists() and job.identity not in script.read_text():
        raise InputError(
            f"{script} runs another file that is named {job.suite.name}; give this one a `name`, or delete that"
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, files.values(), strict=True):
        write_text(path, text)
    return paths


def activate(job: Job, kind: str, files: dict[str, str]) -> None:
    if kind == SYSTEMD:
        _call("systemctl", "--user", "daemon-reload")
        _call("systemctl", "--user", "enable", "--now", f"{job.unit}.timer")
    elif kind == CRON:
        present = _call("crontab", "-l", harmless=b"no crontab").splitlines()
        others = [line for line in present if not line.endswith(f"{MARK} for {job.unit}".encode())]
        _call("crontab", "-", given=b"\n".join([*others, os.fsencode(files[f"{job.unit}.cron"])]))


def _call(*command: str, given: bytes = b"", harmless: bytes | None = None) -> bytes:
    try:
        done = subprocess.run(command, input=given, capture_output=True, check=False, env=os.environ | {"LC_ALL": "C"})
    except FileNotFoundError:
        raise TaskError(f"this machine has no {command[0]}; choose another --format") from None
    if done.returncode and not (harmless and harmless in done.stderr):
        raise TaskError(f"`{' '.join(command)}` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
