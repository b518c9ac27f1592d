"""The files that make cron, systemd or GitHub Actions run a manifest."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path

import jinja2

from edgepipe.errors import InputError
from edgepipe.manifest.nightly import times_of
from edgepipe.manifest.pipeline import Suite
from edgepipe.results.git import git
from edgepipe.sources.source import without_credentials

MARK = "Written by `edgepipe schedule`"
CRON, SYSTEMD, GITHUB = "cron", "systemd", "github"

# A scheduler starts with almost none. These say where things are, and hold no secret.
_CARRIED = re.compile(
    r"PATH|LANG|LC_ALL|XDG_CACHE_HOME|EDGEPIPE_(CACHE|LOCK_DIR)|ANDROID_(NDK_)?(HOME|ROOT)|(SNPE|QAIRT_SDK|QNN_SDK)_ROOT"
    r"|SNPE_PYTHON|HF_HOME|REQUESTS_CA_BUNDLE|SSL_CERT_FILE|ANDROID_ADB_SERVER_PORT"
)
_DAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True)
class Job:
    suite: Suite
    out: Path
    locked: bool
    env_file: Path | None = None  # for cron and systemd
    requirement: str | None = None  # for GitHub
    runs_on: str = "self-hosted"

    @property
    def unit(self) -> str:
        return "edgepipe-" + re.sub(r"[^A-Za-z0-9_.-]", lambda odd: f"_{ord(odd[0]):x}", self.suite.name)

    @property
    def identity(self) -> str:
        return f"For {json.dumps(str(self.suite.path.resolve()))}."

    @property
    def cron(self) -> str:
        return self.suite.experiments[0].manifest.schedule.cron

    @property
    def variables(self) -> list[str]:
        """Those that its manifests read."""
        return sorted({name for each in self.suite.experiments for name in each.variables.named})

    def arguments(self, start: Path) -> list[str]:
        path, out = (os.path.join(".", os.path.relpath(each, start)) for each in (self.suite.path, self.out))
        return ["run", path, "--unattended", "--out", out, *["--locked"] * self.locked]


def files_for(job: Job, kind: str, folder: Path) -> dict[str, str]:
    """By name. They will lie in `folder`."""
    if kind == GITHUB:
        return {f"{job.unit}.yml": _workflow(job)}
    script = folder.absolute() / f"{job.unit}.sh"
    if re.search(r"[\x00-\x1f\\]", str(script)):
        raise InputError(f"{kind} cannot run a script in {folder}; choose a plainer folder with --to")
    files = {
        script.name: _render(
            "run.sh",
            job=job,
            folder=Path.cwd(),
            carried={name: value for name, value in sorted(os.environ.items()) if _CARRIED.fullmatch(name)},
            env_file=job.env_file and job.env_file.absolute(),
            log=(job.out / job.suite.name / "schedule.log").absolute() if kind == CRON else None,
            command=shlex.join([sys.executable, "-m", "edgepipe", *job.arguments(Path.cwd())]),
        )
    }
    if kind == CRON:
        command = shlex.quote(str(script)).replace("%", r"\%")
        return files | {f"{job.unit}.cron": f"{_numeric(job.cron)} /bin/sh {command} # {MARK} for {job.unit}\n"}
    quoted = '"' + str(script).replace('"', r"\"").replace("%", "%%").replace("$", "$$") + '"'
    return files | {
        f"{job.unit}.service": _render("service", job=job, script=quoted),
        f"{job.unit}.timer": _render("timer", job=job, calendars=list(_calendars(job.cron))),
    }


def repository_of(job: Job) -> Path:
    if not (top := git(job.suite.path.parent, "rev-parse", "--show-toplevel")):
        raise InputError(f"{job.suite.path} is not in a git repository, so GitHub could not run it; commit it to one")
    return Path(top)


def _workflow(job: Job) -> str:
    top = repository_of(job)
    if not job.out.resolve().is_relative_to(top):
        raise InputError(f"the workflow commits its results, so --out must lie inside {top}")
    out = os.path.join(".", os.path.relpath(job.out, top))
    requirement = job.requirement or _own_requirement(top)
    if re.search(r"https?://[^/]*@", requirement):
        raise InputError("the workflow is committed, so --requirement cannot hold a token; give the runner its access")
    if git(top, "check-ignore", "--", f"{out}/{job.suite.name}/run/results.json"):
        raise InputError(f"the workflow commits its results, and git ignores {job.out}; take that out of .gitignore")
    if "${{" in "".join([requirement, job.runs_on, *job.arguments(top)]):
        raise InputError("GitHub would evaluate ${{ in a path or an option; rename it")
    return _render(
        "workflow.yml",
        job=job,
        cron=_numeric(job.cron),
        runs_on=[label.strip() for label in job.runs_on.split(",")],
        secrets=[name for name in job.variables if not _is_the_runners(name)],
        python="{}.{}".format(*sys.version_info),
        requirement=requirement,
        arguments=shlex.join(job.arguments(top)),
        out=out,
    )


def _is_the_runners(name: str) -> bool:
    return name in ("HOME", "USER") or name.startswith(("GITHUB_", "RUNNER_")) or bool(_CARRIED.fullmatch(name))


def _own_requirement(top: Path) -> str:
    """Never the bare name, which an index may have given to another project."""
    origin = json.loads(metadata.distribution("edgepipe").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and origin["url"].startswith("https://"):
        return f"git+{without_credentials(origin['url'])}@{origin['vcs_info']['commit_id']}"
    if origin.get("url") == top.as_uri():
        return "."
    raise InputError(
        "the workflow must install edgepipe; say from where, as in --requirement git+https://HOST/edgepipe@TAG"
    )


def _numeric(cron: str) -> str:
    """GitHub's cron takes no 7 for Sunday, and many a cron takes no range of names."""
    *fields, months, weekdays = cron.split()
    times = times_of(cron)
    months = _listed(times.months) if re.search("[A-Za-z]", months) else months
    weekdays = _listed({day % 7 for day in _weekdays(cron)}) if re.search("[A-Za-z7]", weekdays) else weekdays
    return " ".join([*fields, months, weekdays])


def _weekdays(cron: str) -> list[int]:
    return sorted(day for day in times_of(cron).weekdays if isinstance(day, int))


def _listed(values: Iterable[int], width: int = 1) -> str:
    return ",".join(f"{each:0{width}}" for each in sorted(values))


def _calendars(cron: str) -> Iterator[str]:
    """Where both the day and the weekday are limited, cron runs on either and systemd on both."""
    times = times_of(cron)

    def field(values: set[int], every: int) -> str:
        return "*" if len(values) == every else _listed(values, 2)

    names = list(dict.fromkeys(_DAYS[day] for day in _weekdays(cron)))
    weekdays, days = "" if len(names) == 7 else ",".join(names), field(times.days, 31)
    clock = f"{field(times.hours, 24)}:{field(times.minutes, 60)}:00"
    for weekday, day in [(weekdays, days)] if times.day_and else [(weekdays, "*"), ("", days)]:
        yield f"{weekday} *-{field(times.months, 12)}-{day} {clock}".strip()


def _render(name: str, **values: object) -> str:
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"shell": lambda value: shlex.quote(str(value)), "yaml": json.dumps}
    template = (resources.files("edgepipe.templates") / "schedules" / f"{name}.j2").read_text("utf-8")
    return environment.from_string(template).render(mark=MARK, **values)
