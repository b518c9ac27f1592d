"""A real adbd, a real sshd and an emulated arm64 board."""

import json
import shlex
import signal
import subprocess
import sys

import pytest
import zoo
from lab.fixture import CROSS, HERE, PHONE
from project import QUICK, finish, wait_until

ROOT = "$LAB/phone/data/local/tmp"
LONG = ("--set", "benchmark={processes: 1, min_runs: 1000000000}")
BOARD = {"os": "linux", "abi": "aarch64", "python": "3.11", "glibc": "2.36"}


def dense_project(project, lab, **devices):
    project.write("net.onnx", zoo.dense())
    devices = devices or {"phone": lab.fast_phone()}
    project.manifest(model="net.onnx", runtimes=["onnxruntime"], devices=devices, sdks={"onnxruntime": lab.sdk})


@pytest.fixture(params=["adb", "ssh"])
def device(request, lab):
    return lab.fast_phone() if request.param == "adb" else lab.ssh("host")


def start_long_timing(project, lab, *args):
    project.run()
    process = project.start("run", "net.yaml", "--json", *QUICK, *args)
    wait_until(lambda: lab.processes("runner"))
    return process


def test_every_kind_of_device_keeps_the_contract(lab):
    command = [*lab.prefix, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "contract.py"]
    done = subprocess.run([*command, f"--basetemp={lab.run_folder}/tmp"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


@pytest.mark.network
@pytest.mark.long
def test_one_manifest_runs_everywhere_offline_and_a_repeat_uploads_nothing(project, lab):
    devices = {
        "host": "local",
        "pi": lab.ssh("board", target=BOARD, runner="python"),
        "bare": lab.ssh("board", target=BOARD, toolchain={"sysroot": str(lab.packages / "board")}),
        "phone": {"url": PHONE, "target": {"os": "android", "abi": "arm64-v8a"}, "toolchain": CROSS},
    }
    runtimes = {"onnxruntime": {"precision": "int8"}, "mnn": {"devices": ["host", "pi"]}}
    zoo.classifier_project(project, devices=devices, runtimes=runtimes, sdks={"onnxruntime": lab.sdk})
    inside, project.prefix = project.prefix, []
    assert project.plan()["probe device phone"]["state"] == "will_run"
    assert project.build().statuses == ["unchecked"] * 6  # with the network, and no device

    project.prefix = inside  # with the devices, and no network
    first = project.run()
    assert first.statuses == ["ok"] * 6
    assert not [title for title in first.ran if title.startswith(("download", "compile", "quantize"))]
    assert [each["runner"] for each in first["variants"][:4]] == ["python", "python", "native", "native"]
    for variant in first["variants"]:
        remote = variant["device"] != "host"
        assert variant["accuracy"]["cosine"] > 0.999
        assert variant["model"]["int8_share"] == (variant["precision"] == "int8")
        assert (variant["emulated"], variant["uploaded_bytes"] > 0) == (remote, remote)
        assert not (remote and variant["speedup"])
    assert len({each["device_id"] for each in first["variants"]}) == 3
    assert str(lab.run_folder / "home") not in first.stdout
    assert [each["uploaded_bytes"] for each in project.run()["variants"]] == [0] * 6


def test_only_what_was_changed_or_cut_short_on_the_device_is_sent_again(project, lab):
    dense_project(project, lab)
    size = project.run()["variants"][0]["model"]["bytes"]
    for damage in ("echo x | dd of=$f conv=notrunc", "truncate -s 9 $f; touch -d @1000000000 $f", "rm $f"):
        lab.sh(f"f=$(find {ROOT} -name model.onnx); {damage}")
        assert project.run()["variants"][0]["uploaded_bytes"] == size
    assert not lab.sh(f"ls {ROOT}/edgepipe-device/jobs")


def test_our_folder_is_bounded_and_nothing_else_is_touched(project, lab):
    def run_model(seed, *args, status=0):
        big = zoo.model(
            "g (float[1,1000] x) => (float[1,2500] y) { y = MatMul(x, w) }", w=zoo.normal(1000, 2500, seed=seed)
        )
        project.write("net.onnx", big)
        return project.run(*args, status=status)

    def used_mb():
        return int(lab.sh(f"du -sb {ROOT}/edgepipe-device").split()[0]) / 1e6

    dense_project(project, lab)
    lab.write({"phone/data/local/tmp/theirs": "keep", "phone/data/local/tmp/edgepipe-device/trees/notes": "keep"})
    run_model(0)
    bound = ("--set", f"devices.phone.max_folder_mb={used_mb() + 15:.0f}")
    before = used_mb()
    for seed in (1, 2, 3):
        run_model(seed, *bound)
    assert 9 < used_mb() - before < 15
    assert run_model(2, *bound)["variants"][0]["uploaded_bytes"] == 0
    assert lab.sh(f"cat {ROOT}/theirs {ROOT}/edgepipe-device/trees/notes") == "keep\nkeep\n"


@pytest.mark.parametrize(("mount", "remedy"), [("size=5m", "its disk is full"), ("noexec", "mounted noexec")])
def test_a_folder_that_cannot_be_used_gets_its_remedy(project, lab, mount, remedy):
    dense_project(project, lab, phone=lab.fast_phone(folder=f"/data/local/tmp/{mount}"))
    lab.sh(f"mkdir {ROOT}/{mount}; mount -t tmpfs -o {mount} tmpfs {ROOT}/{mount}")
    assert remedy in project.cli("doctor", "net.yaml", status=1).stdout
    assert remedy in project.run(status=1)["variants"][0]["error"]
    assert not lab.sh(f"find {ROOT} -name model.onnx")


def test_a_dead_device_fails_only_its_own_variants_and_an_optional_one_is_skipped(project, lab):
    absent = {"gone": "adb://nobody", "off": lab.ssh("host:9"), "spare": {"url": "adb://nobody", "optional": True}}
    dense_project(project, lab, **absent, phone=lab.fast_phone())
    answer = project.run(status=1)
    assert answer.statuses == ["failed", "failed", "skipped", "ok"]
    assert "gone (adb://nobody): not attached; adb has 127.0.0.1:15555" in answer.stderr
    assert "Connection refused" in answer["variants"][1]["error"]


def test_a_target_that_the_device_contradicts_is_refused(project, lab):
    dense_project(project, lab, board=lab.ssh("board", target={"os": "linux", "abi": "x86_64", "python": "3.12"}))
    assert "it is linux aarch64, not linux x86_64; its Python is 3.11, not 3.12" in project.run(status=2).stderr


@pytest.mark.parametrize(("sent", "status"), [("INT", 130), ("KILL", -signal.SIGKILL)])
def test_an_interrupted_run_is_killed_on_the_device(project, lab, device, sent, status):
    dense_project(project, lab, it=device)
    process = start_long_timing(project, lab, *LONG)
    lab.sh(f"pkill -{sent} -f 'm edgepip[e] run'")
    finish(process, status)
    wait_until(lambda: not lab.processes("runner"), 5)


def test_a_command_past_its_deadline_is_killed_on_the_device(project, lab, device):
    dense_project(project, lab, it=device)
    process = start_long_timing(project, lab, *LONG, "--set", "devices.it.timeout_seconds=2")
    assert "stopped after 2 s" in finish(process, 1)["variants"][0]["error"]
    wait_until(lambda: not lab.processes("runner"), 5)


def cut_link(lab, after="true"):
    lab.sh(f"{after}; $ADB disconnect; pkill -KILL -f 'sshd: hos[t]' || true")


def test_a_dropped_link_starts_the_measurement_again(project, lab, device):
    dense_project(project, lab, it=device)
    project.write("net.onnx", zoo.cnn(width=256))
    process = start_long_timing(project, lab, "--set", "benchmark.min_seconds=2")
    cut_link(lab)
    answer = finish(process)
    assert "attempt 1 lost the link" in answer.stderr
    (samples,) = answer["variants"][0]["latency_ms"]["samples"]
    assert 1500 < sum(samples) < 2500


@pytest.mark.long
def test_a_link_cut_during_an_upload_leaves_no_short_model(project, lab, device):
    dense_project(project, lab, it=device)
    project.run()
    project.write(
        "net.onnx", zoo.model("g (float[1,6000] x) => (float[1,6000] y) { y = MatMul(x, w) }", w=zoo.normal(6000, 6000))
    )
    process = project.start("run", "net.yaml", "--json", *QUICK)
    growing = f"find {ROOT} {lab.run_folder} -name 'model.onnx*' -size +1M 2>/dev/null | grep -q ."
    cut_link(lab, after=f"timeout 100 sh -c {shlex.quote(f'until {growing}; do :; done')}")
    answer = finish(process)
    assert "attempt 1 lost the link" in answer.stderr
    assert answer.statuses == ["ok"]


def test_a_device_that_stays_away_is_given_up_once(project, lab):
    dense_project(project, lab)
    process = start_long_timing(project, lab, *LONG, "--set", "benchmark.processes=3")
    lab.sh("pkill -KILL -x adbd")
    answer = finish(process, 1)
    assert answer.stderr.count("lost the link") == 2
    assert (answer.statuses, answer["variants"][0]["latency_ms"]) == (["failed"], None)


def test_a_frozen_device_is_given_up_at_the_first_deadline(project, lab):
    dense_project(project, lab)
    process = start_long_timing(project, lab, *LONG, "--set", "devices.phone.timeout_seconds=2")
    lab.sh("pkill -STOP -x adbd")
    assert "it stopped answering" in finish(process, 1)["variants"][0]["error"]


def test_a_job_that_fills_the_disk_leaves_it_free_again(project, lab):
    dense_project(project, lab, phone=lab.fast_phone(folder="/data/local/tmp/small"))
    lab.sh(f"mkdir {ROOT}/small; mount -t tmpfs -o size=75m tmpfs {ROOT}/small")
    project.write(
        "net.onnx", zoo.model("g (float[1,8] x) => (float[250000,8] y) { y = Expand(x, size) }", size=[250000, 8])
    )
    assert "disk is full" in project.run(status=1).stderr
    assert not lab.sh(f"ls {ROOT}/small/edgepipe-device/jobs")


def test_a_device_without_stat_is_not_sent_everything_again(project, lab):
    lab.sh(
        "cp -a $LAB/phone/system/bin $LAB_RUN; rm $LAB_RUN/bin/stat; mount --bind $LAB_RUN/bin $LAB/phone/system/bin"
    )
    dense_project(project, lab)
    assert [project.run()["variants"][0]["uploaded_bytes"] > 0 for _ in range(2)] == [True, False]


def test_one_device_under_two_names_is_locked_across_runs_and_another_is_free(project, lab):
    dense_project(project, lab, phone=lab.fast_phone(), alias=lab.fast_phone(url="adb://"), host="local")
    project.run()
    first = project.start("run", "net.yaml", "--only", "phone/*", *LONG)
    wait_until(lambda: lab.processes("runner"))
    assert project.run("--only", "host/*").statuses == ["ok"]
    second = project.start("run", "net.yaml", "--only", "alias/*", *QUICK)
    assert "waiting for another edgepipe run to finish with the device" in second.stderr.readline()
    assert lab.processes("runner") == 1
    lab.sh("pkill -x runner")
    finish(first, 1), finish(second)


def test_devices_are_timed_side_by_side(project, lab):
    dense_project(project, lab, phone=lab.fast_phone(), host=lab.ssh("host"))
    process = start_long_timing(project, lab, *LONG)
    wait_until(lambda: lab.processes("runner") == 2)
    lab.sh("pkill -x runner")
    finish(process, 1)


def test_clusters_are_found_and_threads_are_pinned(project, lab):
    cpus = "phone/sys/devices/system/cpu"
    lab.write({f"{cpus}/cpu0/cpufreq/cpuinfo_max_freq": 1_800_000, f"{cpus}/cpu1/cpufreq/cpuinfo_max_freq": 2_800_000})
    dense_project(project, lab)
    variants = project.run("--set", "runtimes.onnxruntime.cores=[big, little]")["variants"]
    assert [(each["cpus"], each["threads"]) for each in variants] == [([1], 1), ([0], 1)]
    (facts,) = (each["facts"] for each in project.cli("devices", "net.yaml", "--json")["devices"])
    expected = {"os": "android", "arch": "aarch64", "api": 34, "soc": "LAB1", "page_size": 4096, "clusters": [[1], [0]]}
    assert facts.items() >= expected.items()


def test_a_hot_device_is_waited_for_and_a_throttled_one_is_flagged(project, lab):
    zone, cooler = "phone/sys/class/thermal/thermal_zone0", "phone/sys/class/thermal/cooling_device0"
    dense_project(project, lab)
    assert project.run()["variants"][0]["conditions"][0]["before"]["temperature_c"] is None

    clock = "phone/sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq"
    lab.write({f"{zone}1/type": "cpu-hw-trip-0", f"{zone}1/temp": 95_000})
    lab.write({f"{zone}/type": "cpu-0-0", f"{zone}/temp": 88_500, clock: 1_400_000})
    process = project.start("run", "net.yaml", "--json", *QUICK)
    assert "waiting for the device to cool" in process.stderr.readline()
    lab.write({f"{zone}/temp": 41_000})
    (conditions,) = finish(process)["variants"][0]["conditions"]
    assert (conditions["before"]["temperature_c"], conditions["after"]["clocks_mhz"]) == (41, [1400])
    assert (conditions["cooled_seconds"] >= 1, conditions["throttled"]) == (True, False)

    firmware = "phone/sys/devices/platform/soc@107c000000/soc@107c000000:firmware/get_throttled"
    slowed = {f"{cooler}/type": "cpufreq-cpu0", f"{cooler}/cur_state": 2}
    for signs in (slowed, {f"{cooler}/cur_state": 0, firmware: "e000e", f"{zone}/temp": 88_000}):
        lab.write(signs)
        answer = project.run("--set", "benchmark.cool_seconds=1")
        assert answer["variants"][0]["latency_ms"]["throttled"]
        assert "was throttled" in answer.stderr
    assert "had not cooled" in answer.stderr


def test_the_native_runner_handles_names_types_and_shapes_as_the_reference_does(project, lab):
    text = """g (float[1,5] a, int64[2] b, bool[2] c, double d)
        => (float[1,5] p, int64[2] q, bool[2] r, int64[2,?] s, double t) {
        p = Tanh(a)  q = Neg(b)  r = Not(c)  e = Relu(a)  s = NonZero(e)  t = Neg(d) }"""
    dense_project(project, lab, host={"url": "local", "runner": "native"})
    project.write("net.onnx", zoo.renamed(zoo.model(text), {"a": 'in "1"\\\t猫😀', "p": "/out:0\n"}))
    (variant,) = project.run()["variants"]
    assert (variant["status"], variant["runner"]) == ("ok", "native")
    assert max(each["error"] for each in variant["accuracy"]["outputs"].values()) < 1e-6
    assert 0 < variant["idle_memory_mb"] < variant["peak_memory_mb"]


def test_the_native_runner_avoids_saturation_without_vnni(project, lab):
    dense_project(project, lab, host={"url": "local", "runner": "native"})
    folder = project / project.build()["variants"][0]["runner_dir"]
    options = {"optimization": "all", "session": {}}
    setup = {"model": "net.onnx", "inputs": [], "outputs": [], "backend": "cpu", "precision": "int8", "threads": 1}
    job = dict.fromkeys(("inputs", "cpus", "timing", "trace")) | {"results": "out", "seconds": 60}
    project.write("job.json", json.dumps(job | {"setup": setup | {"options": options}}))
    qemu = [
        lab.packages / "host/usr/bin/qemu-x86_64-static",
        "-cpu",
        "Haswell",
        "-E",
        f"LD_LIBRARY_PATH={folder}/sdk/lib",
    ]
    subprocess.run([*qemu, folder / "runner", "job.json"], cwd=project.folder, check=True)
    assert (
        json.loads((project / "out/report.json").read_text())["settings"]["session"]["session.x64quantprecision"] == "1"
    )
