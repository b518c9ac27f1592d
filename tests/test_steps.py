import os

import pytest


def copy_step(source, **more):
    return {"inputs": {"a": source}, "outputs": {"b": "b.txt"}, "run": "cp {{ inputs.a }} {{ outputs.b }}", **more}


def output(project, step, name="b.txt"):
    return (project / f"results/net/steps/{step}/{name}").read_text()


def test_a_chain_runs_once_and_plan_says_why_it_runs_again(project):
    project.write("in.txt", "one")
    project.manifest(steps={"first": copy_step("in.txt"), "second": copy_step("step://first/b")})
    assert project.plan()["step first"]["reasons"] == ["it has not been built before"]
    assert not (project / "results").exists()
    assert project.build().steps == {"first": "ran", "second": "ran"}
    assert project.build()["tasks"] == {"ran": 0, "cached": 2, "failed": 0, "skipped": 0}

    project.write("in.txt", "other")
    plan = project.plan()
    assert plan["step first"]["reasons"] == ["input a changed (in.txt)"]
    assert plan["step second"]["reasons"] == ["depends on step first"]
    project.build()
    assert output(project, "second") == "other"
    assert project.plan("--set", "steps.first.env.A=1")["step first"]["reasons"] == ["setting env changed"]


def test_an_unchanged_output_stops_the_rebuild(project):
    project.write("in.txt", "same\nold")
    head = copy_step("in.txt", run="head -n 1 {{ inputs.a }} > {{ outputs.b }}")
    project.manifest(steps={"head": head, "next": copy_step("step://head/b")})
    project.build()
    project.write("in.txt", "same\nnew")
    assert project.build().steps == {"head": "ran", "next": "cached"}


def test_new_content_with_the_old_size_and_time_is_noticed(project):
    file = project.write("in.txt", "old")
    project.manifest(steps={"copy": copy_step("in.txt")})
    project.build()
    before = file.stat()
    file.write_text("new")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    project.build()
    assert output(project, "copy") == "new"


def test_touching_or_moving_the_project_rebuilds_nothing(project):
    project.write("in.txt", "one").touch()
    project.manifest(steps={"copy": copy_step("in.txt")})
    project.build()
    (project / "in.txt").touch()
    project.folder = project.folder.rename(project.root / "moved")
    assert project.build().steps == {"copy": "cached"}


def test_a_failure_stops_only_what_needs_it_and_is_not_cached(project):
    project.write("in.txt", "one")
    broken = {"outputs": {"b": "b.txt"}, "run": "echo half > b.txt\necho it broke >&2\nfalse\necho never"}
    project.manifest(steps={"broken": broken, "after": copy_step("step://broken/b"), "apart": copy_step("in.txt")})
    answer = project.run(status=1)
    assert answer.steps == {"broken": "failed", "after": "skipped", "apart": "ran"}
    (failure,) = answer["failures"]
    assert "exited with status 1" in failure["message"]
    assert "it broke" in (project / failure["log"]).read_text()
    assert (project / answer["run_dir"] / "results.json").exists()
    assert project.build(status=1).steps["broken"] == "failed"


@pytest.mark.parametrize(
    ("run", "message"),
    [("touch other", "did not write b.txt; it wrote other"), ("kill -SEGV $$", "killed by signal 11")],
)
def test_a_step_that_makes_nothing_says_what_happened(project, run, message):
    project.manifest(steps={"idle": {"outputs": {"b": "b.txt"}, "run": run}})
    assert message in project.build(status=1).stderr


def test_file_names_stay_text_in_the_shell(project):
    name = "it's $(touch pwned) `x`; 猫.txt"
    project.write(name, "safe")
    project.manifest(steps={"copy": copy_step(name)})
    project.build()
    assert output(project, "copy") == "safe"


def test_a_step_cannot_change_its_inputs_and_editing_results_cannot_change_the_cache(project):
    project.write("in.txt", "one")
    vandal = copy_step("in.txt", run="cp {{ inputs.a }} {{ outputs.b }}; echo gone > {{ inputs.a }}")
    project.manifest(steps={"vandal": vandal})
    project.build()
    project.write("results/net/steps/vandal/b.txt", "two")
    assert project.build().steps == {"vandal": "cached"}
    assert ((project / "in.txt").read_text(), output(project, "vandal")) == ("one", "one")


def test_a_step_sees_only_its_own_environment_and_results_keep_no_secret(project):
    project.env |= {"TOKEN": "hunter2-secret", "STRAY": "leak"}
    show = {"outputs": {"b": "b.txt"}, "env": {"KEY": "${TOKEN}"}, "run": 'echo "$KEY ${STRAY:-none}" > b.txt'}
    project.manifest(steps={"show": show, "fail": {"env": {"KEY": "${TOKEN}"}, "run": 'echo "key $KEY"; exit 4'}})
    answer = project.run(status=1)
    assert output(project, "show") == "hunter2-secret none\n"
    kept = "".join(path.read_text() for path in (project / answer["run_dir"]).rglob("*.*"))
    assert "key ${TOKEN}" in kept
    assert "hunter2" not in kept + answer.stdout + answer.stderr


def test_an_unset_variable_fails_only_what_needs_it(project):
    project.write("in.txt", "one")
    project.manifest(steps={"needy": copy_step("${NOT_SET_ANYWHERE}/a"), "fine": copy_step("${ALSO_UNSET:-in.txt}")})
    answer = project.build(status=2)
    assert answer.steps == {"needy": "skipped", "fine": "ran"}
    assert "NOT_SET_ANYWHERE is not set" in answer.stderr


def test_an_uncached_step_runs_every_time(project):
    project.manifest(steps={"now": {"run": "true", "cache": False}})
    assert [project.build().steps["now"] for _ in range(2)] == ["ran", "ran"]


def test_folders_and_globs_go_in_and_out(project):
    project.write("data/a.txt", "a")
    project.write("data/deep/b.txt", "b")
    project.write("data/c.bin", "c")
    gather = {
        "inputs": {"files": "data/**/*.txt"},
        "outputs": {"all": "out/"},
        "run": "cp -R {{ inputs.files }}/. {{ outputs.all }}",
    }
    project.manifest(steps={"gather": gather, "pick": copy_step("step://gather/all/deep/b.txt")})
    project.build()
    assert sorted(os.listdir(project / "results/net/steps/gather/out")) == ["a.txt", "deep"]
    assert output(project, "pick") == "b"


@pytest.mark.parametrize(("jobs", "overlap"), [(1, False), (2, True)])
def test_steps_run_side_by_side_within_the_cores(project, jobs, overlap):
    def step(name):
        wait = "for i in $(seq 50); do [ $(wc -l < $LOG) -ge 2 ] || sleep 0.02; done"
        return {"env": {"LOG": str(project / "log")}, "run": f"echo start >> $LOG; {wait}; echo end {name} >> $LOG"}

    project.folder = project.folder.rename(project.root / "plain")
    project.manifest(steps={"a": step("a"), "b": step("b")})
    project.build("-j", jobs)
    assert ((project / "log").read_text().splitlines()[:2] == ["start", "start"]) == overlap


@pytest.mark.network
def test_requires_gives_a_step_its_own_environment(project):
    code = "import six, importlib.util as u; print(six.__version__, u.find_spec('onnx'))"
    step = {"requires": "six==1.16.0", "outputs": {"b": "b.txt"}, "run": f'{{{{ python }}}} -c "{code}" > b.txt'}
    project.manifest(steps={"own": step})
    project.build()
    assert output(project, "own") == "1.16.0 None\n"
