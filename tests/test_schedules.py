import json
import os
import re
import shutil
import subprocess
import sys
from datetime import datetime

import pytest
import yaml
from conftest import needs
from cronsim import CronSim
from histories import commit, git
from project import finish, wait_until

from edgepipe.schedules.files import _calendars, _numeric

ODD = "it's 100% $HOME 夜"


def tool(name):
    return shutil.which(name) or needs(f"{name} is not installed")


def scheduled(project, *args, file="net.yaml", **sections):
    step = {"outputs": {"said": "said"}, "env": {"WORD": "${WORD:-none}"}, "run": "echo $WORD > {{ outputs.said }}"}
    project.manifest(file, name="net", steps={"say": step}, **sections)
    return project.cli("schedule", file, "--json", *args)


def test_the_crontab_line_runs_in_crons_bare_environment(project):
    project.write("secrets.env", "WORD='two words'\n")
    answer = scheduled(
        project, "--format", "cron", "--to", ODD, "--env-file", "secrets.env", file=f"{ODD}.yaml", schedule="3:05"
    )
    *times, command = (project / answer["files"][1]).read_text().split(maxsplit=5)
    assert times == ["5", "3", "*", "*", "*"]
    assert not re.search(r"(?<!\\)%", command)  # cron ends the command there
    bare = {"PATH": "/usr/bin:/bin", "HOME": str(project.root), "SHELL": "/bin/sh", "LOGNAME": "nobody"}
    done = subprocess.run(
        ["/bin/sh", "-c", command.replace(r"\%", "%")], env=bare, cwd="/", capture_output=True, check=True
    )
    assert done.stdout + done.stderr == b""
    assert (project / "results/net/steps/say/said").read_text() == "two words\n"
    assert re.search(
        r"^\d{4}-\d\d-\d\d \S+ +[\d.]+ s  step say$", (project / "results/net/schedule.log").read_text(), re.M
    )
    assert project.store.exists()


def test_systemd_accepts_the_units(project):
    answer = scheduled(project, "--to", ODD, schedule="30 2 1 * mon-fri")
    assert not answer["installed"]
    units = [project / name for name in answer["files"][1:]]
    done = subprocess.run([tool("systemd-analyze"), "verify", *units], capture_output=True, text=True, check=True)
    assert "edgepipe-net" not in done.stderr


@pytest.mark.parametrize("cron", ["0 2 * * *", "*/20 1-3 * feb,jul 7", "5 4 13 * fri", "0 0 */10 * 6-7"])
def test_every_scheduler_gets_the_same_times(cron):
    def first(expression):
        return [time for time, _ in zip(CronSim(expression, datetime(2030, 1, 1)), range(12), strict=False)]

    command = [
        tool("systemd-analyze"),
        "calendar",
        "--iterations=12",
        "--base-time=2030-01-01 00:00:00",
        *_calendars(cron),
    ]
    shown = subprocess.check_output(command, text=True, env=os.environ | {"TZ": "UTC"})
    times = {datetime.fromisoformat(each) for each in re.findall(r"(?:elapse|#\d+): \w+ (\S+ \S+)", shown)}
    assert sorted(times)[:12] == first(cron) == first(_numeric(cron))


@pytest.mark.long
def test_the_workflow_passes_actionlint_and_its_commands_work(project, tmp_path):
    project.write("notes.txt", "")
    commit(project.folder)
    project.manifest(steps={"a": {"run": "true"}})
    assert "--requirement" in project.cli("schedule", "net.yaml", "--format", "github", status=2).stderr
    options = ("--format", "github", "--install", "--requirement", "./tools/edgepipe")
    (path,) = scheduled(project, *options, file=f"{ODD}.yaml", schedule="0 2 * * sun")["files"]
    assert path == str(project / ".github/workflows/edgepipe-net.yml")
    subprocess.run([tool("actionlint"), path], check=True)

    commit(project.folder)
    git(tmp_path, "clone", "-q", "--bare", project.folder, "origin")
    git(project.folder, "remote", "add", "origin", tmp_path / "origin")
    git(project.folder, "push", "-qu", "origin", "main")
    job = yaml.safe_load((project / path).read_text())["jobs"]["run"]
    steps = {step.get("name"): step for step in job["steps"]}
    assert steps["Run"]["env"] == {"WORD": "${{ secrets.WORD }}"}
    env = project.env | job["env"] | {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    env["PATH"] = f"{os.path.dirname(sys.executable)}:{env['PATH']}"
    for name in ("Run", "Report and keep the results"):
        subprocess.run(["bash", "-ec", steps[name]["run"]], cwd=project.folder, env=env, check=True)
    assert "Nothing failed" in (tmp_path / "summary").read_text()
    assert "results.json" in git(tmp_path / "origin", "ls-tree", "-r", "main")


def test_it_overwrites_only_its_own_files(project):
    scheduled(project)
    scheduled(project)
    project.manifest("other/net.yaml", steps={"a": {"run": "true"}})
    assert "runs another file" in project.cli("schedule", "other/net.yaml", status=2).stderr
    project.write("schedules/edgepipe-net.timer", "mine")
    assert "is not from `edgepipe schedule`" in project.cli("schedule", "net.yaml", status=2).stderr
    assert (project / "schedules/edgepipe-net.timer").read_text() == "mine"


@pytest.mark.long
def test_unattended_runs_never_overlap_and_prune_the_cache(project):
    wait = f"touch '{project / 'started'}'; until [ -e '{project / 'go'}' ]; do sleep 0.02; done"
    wait += "; head -c 9000 /dev/zero > o"
    project.manifest(steps={"wait": {"run": wait, "outputs": {"o": "o"}}}, schedule={"max_cache": "1kB"})
    first = project.start("run", "net.yaml", "--unattended")
    wait_until((project / "started").exists)
    assert "is still going" in project.cli("run", "net.yaml", "--unattended", status=1).stderr
    project.write("go", "")
    finish(first)
    assert project.cli("cache", "--json")["bytes"] <= 1000
    assert (project / "results/net/steps/wait/o").stat().st_size == 9000


@pytest.mark.long
def test_the_webhook_hears_of_every_ending_and_stays_secret(project, server):
    project.env["HOOK"] = f"{server.url}/very-secret"
    project.manifest(steps={"a": {"run": "false"}}, schedule={"webhook": "${HOOK}"})
    project.cli("run", "net.yaml", status=1)
    assert not server.requests
    server.script = [503]
    answers = [project.cli("run", "net.yaml", "--unattended", status=1)]
    project.env["BOARD"] = "telnet://hidden-token"
    project.manifest("member.yaml", steps={"a": {"rnu": "true"}}, devices={"board": "${BOARD}"})
    project.manifest(manifests=["member.yaml"], set={"schedule.webhook": "${HOOK}"})
    answers.append(project.cli("run", "net.yaml", "--unattended", status=2))
    _, failed, unread = (json.loads(body) for _, body in server.requests)
    assert (failed["exit_status"], unread["exit_status"]) == (1, 2)
    assert "step a failed" in failed["text"]
    assert 'did you mean "run"' in unread["text"]
    assert "hidden-token" not in unread["text"]

    server.script = [404] * 3
    project.manifest(steps={"a": {"run": "true"}}, schedule={"webhook": project.env["HOOK"]})
    answers.append(project.cli("run", "net.yaml", "--unattended"))
    assert "did not reach schedule.webhook (it answered 404)" in answers[-1].stderr
    kept = [each.read_text() for each in (project / "results").rglob("*") if each.is_file()]
    assert "very-secret" not in "".join([*kept, *(each.stdout + each.stderr for each in answers)])
