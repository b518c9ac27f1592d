"""`export`: projects that are copied elsewhere, built with make, and run on the lab's devices."""

import json
import os
import shutil
import socket
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zoo
from conftest import needs
from lab.fixture import PHONE
from PIL import Image
from snpe_stand_in.install import NEW, OLD
from test_plugins import prepare
from test_snpe import SM8550, cubes, sdks, snapdragon, user  # noqa: F401  two are fixtures
from test_toolchains import android, stand_in_ndk, tiny_library

from edgepipe.toolchains.elf import read_binary

pytestmark = [pytest.mark.network, pytest.mark.long]

HERE = Path(__file__).parent
BOARD = {"os": "linux", "abi": "aarch64"}
CLASSES = ["zero", "één", "two 🐈", *"defghij"]
NO_ADB = "devices.it.server=127.0.0.1:{port}"
QUICKLY = "CXXFLAGS=-O0"


def both_heads():
    """Ten classes, and five points."""
    network = zoo.cnn()
    more = zoo.model(
        "g (float[1,16] f) => (float[1,10] points) { p = MatMul(f, w4)  points = Sigmoid(p) }", w4=zoo.normal(16, 10)
    )
    for part in ("node", "initializer", "output"):
        getattr(network.graph, part).extend(getattr(more.graph, part))
    return network


def photo_project(project, **sections):
    preprocess = {"resize": {"mode": "letterbox", "interpolation": "area"}, "mean": 127.5, "std": 127.5}
    model = {"source": "net.onnx", "task": "classification", "classes": "names.txt"}
    zoo.classifier_project(project, **{"model": model, "preprocess": preprocess} | sections)
    project.write("net.onnx", both_heads())
    project.write("names.txt", "\n".join(CLASSES))
    exif = Image.Exif()
    exif[0x112] = 6
    zoo.photo(77, (203, 150)).save(photo := project / "it's a #1 $photo.jpg", exif=exif)
    return photo


def export(project, *args, status=0):
    return project.cli("export", "net.yaml", "--to", "app", "--json", *args, status=status)


def elsewhere(project):
    return Path(shutil.copytree(project / "app", project.root / "another $place", dirs_exist_ok=True))


def make(project, folder, *args, status=0):
    """With no edgepipe on PATH."""
    env = {"PATH": os.defpath} | {name: value for name, value in project.env.items() if name == "ANDROID_HOME"}
    command = [*project.prefix, shutil.which("make"), "-sj2", "-C", folder, *args]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def answer(project, folder, photo, *args):
    return json.loads(make(project, folder, "run", f"IMAGE={photo}", "ARGS=--json", *args).splitlines()[-1])


def predicted(project, photo, *args):
    return project.cli("predict", "net.yaml", photo, "--json", *args)["variants"][0]["predictions"][0]


def assert_same_classes(found, wanted, tolerance=1e-4):
    assert [each["name"] for each in found] == [each["name"] for each in wanted]
    np.testing.assert_allclose(*([each["score"] for each in both] for both in (found, wanted)), atol=tolerance)


def assert_nothing_leaks(project, *secrets):
    for file in (each for each in (project / "app").rglob("*") if each.is_file()):
        content = file.read_bytes()
        assert not [each for each in (project.root.parent, HERE.parent, *secrets) if os.fsencode(each) in content], file


def export_without_device(project, setting, *args, status=0):
    """Outside the lab, so with the network. The setting leads to a port of ours that refuses every connection."""
    inside, project.prefix = project.prefix, []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        made = export(project, "--set", setting.format(port=closed.getsockname()[1]), *args, status=status)
    assert status or (made["status"], "never ran on its device" in made["notes"][0]) == ("unchecked", True)
    project.prefix = inside
    return made


@pytest.mark.parametrize(("runtime", "board"), [("onnxruntime", "board"), ("armnn", "newboard")])
def test_a_copy_builds_with_make_alone_and_answers_as_predict_on_the_board(equipped, lab, runtime, board):
    project, ssh = equipped, (f"SSH=ssh -F {lab.ssh_config}", f"DEVICE={board}")
    project.env["BOARD_PASSWORD"] = "a secret of the lab"
    photo = photo_project(
        project,
        devices={"it": lab.ssh(board, target=BOARD, password="${BOARD_PASSWORD}")},
        runtimes={runtime: {"precision": "int8"}},
        sdks={"onnxruntime": lab.sdk, "armnn": str(lab.packages / "armnn-23.08")},
    )
    export_without_device(project, f"devices.it.url=ssh://{board}:{{port}}")
    folder = elsewhere(project)
    make(project, folder)
    assert make(project, folder, "test", *ssh).endswith("passed\n")  # against what this machine gave

    def renewed(*args):
        """Only data differs between these exports, so the copy keeps its programs."""
        made = export(project, *args)
        assert made["status"] == "ok"
        assert f"DEVICE = ssh://{board}\n" in (project / "app/Makefile").read_text()
        for name in made["written"]:
            if name.startswith(("model/", "golden/")):
                shutil.copyfile(project / "app" / name, folder / name)
        assert make(project, folder, "test", *ssh).count("is off by 0;") == 8
        return answer(project, folder, photo, *ssh), predicted(project, photo, *args)

    found, wanted = renewed()
    assert_same_classes(found["classes"], wanted["classes"])
    found, wanted = renewed("--set", "model={source: net.onnx, task: {name: landmarks, output: points}}")
    assert np.ptp(wanted["points"]) > 10
    np.testing.assert_allclose(found["points"], wanted["points"], atol=1e-3)
    assert_nothing_leaks(project, "a secret of the lab", lab.run_folder, lab.packages)
    make(project, folder, "clean")
    assert not (folder / "build").exists()


@pytest.fixture
def jdk():
    if not shutil.which("javac"):
        needs("there is no JDK")


def aar_with(project, lab_packages, abi, library):
    with zipfile.ZipFile(project / "runtime.aar", "w") as aar:
        for header in (lab_packages / "sdk/include").glob("*.h"):
            aar.write(header, f"headers/{header.name}")
        aar.write(library, f"jni/{abi}/libonnxruntime.so")
    return {"onnxruntime": "runtime.aar"}


def run_java(project, libraries, picture, *args):
    """As an app would: it unpacks the assets, and hands over pixels."""
    source = project.write("App.java", (HERE / "export_app/App.java").read_text())
    compile_java = [
        "javac",
        "--release",
        "8",
        "-d",
        project / "classes",
        source,
        *(project / "app/java").rglob("*.java"),
    ]
    subprocess.run(compile_java, check=True)
    java = ["java", "-Xcheck:jni", "-Dfile.encoding=UTF-8", "-cp", project / "classes", "App", project / "app/assets"]
    env = os.environ | {"LD_LIBRARY_PATH": str(libraries)}
    printed = subprocess.check_output([*java, project / "files", picture, *args], env=env, encoding="utf-8")
    assert "WARNING" not in printed
    return [line.split("\t") for line in printed.splitlines()]


def test_an_android_project_runs_through_adb_and_from_java(equipped, lab, jdk):
    project, adb = equipped, f"ADB={lab.adb}"
    aar = aar_with(project, lab.packages, "x86_64", next(Path(lab.sdk, "lib/x86_64").iterdir()))
    photo = photo_project(
        project,
        name="2-cats",
        devices={"it": lab.fast_phone(toolchain={"prefix": "", "cflags": ["-O0"]})},
        runtimes={"onnxruntime": {"plugins": str(HERE / "plugins/swish.c")}},
        sdks=aar,
    )
    export_without_device(project, NO_ADB)
    made = export(project, "--sample", photo)
    assert (made["status"], made["namespace"]) == ("ok", "the_2_cats_model")
    assert "not libonnxruntime.so.1" in made["notes"][0]
    assert [name for name in made["files"] if "swish" in name] == ["jniLibs/x86_64/libswish.so"]
    assert not Image.open(project / "app/golden/0.png").getexif()
    assert (project / "app/libs/runtime.aar").read_bytes() == (project / "runtime.aar").read_bytes()
    assert_nothing_leaks(project, lab.packages)

    picture = project.write("upright.png", zoo.photo(5, (70, 41)))
    wanted = predicted(project, picture)["classes"]
    lines = run_java(project, project / "app/jniLibs/x86_64", picture)  # the library that export built
    for way in ("colours", "buffer"):
        assert_same_classes([{"name": name, "score": float(score)} for by, name, score in lines if by == way], wanted)
    assert [line[1:] for line in lines if line[0] == "refused"] == [
        ["IllegalArgumentException", "the array is smaller than the picture"],
        ["IllegalArgumentException", "image takes 2304 values"],
        ["IllegalArgumentException", "the model takes 1 arrays, one for each input"],
        ["IllegalStateException", "the model is closed"],
    ]

    assert make(project, project / "app", "test", adb).endswith("passed\n")
    assert_same_classes(answer(project, project / "app", picture, adb)["classes"], wanted)
    assert export(project, "--sample", photo)["kept"] == []  # a library that make has rebuilt is no edit
    project.write(
        "app/assets/the_2_cats_model/model.onnx", zoo.renamed(both_heads(), {"logits": "points", "points": "logits"})
    )
    assert "FAIL  sample 0: output logits" in make(project, project / "app", "test", adb, status=2)


def test_the_ndk_builds_the_library_without_the_phone_and_its_path_stays_out(equipped, lab_packages, jdk):
    project, calls = equipped, stand_in_ndk(equipped)
    library = tiny_library(project / "libonnxruntime.so", "aarch64-linux-gnu-gcc")
    device = android("arm64-v8a") | {"toolchain": {"api": 28, "cflags": ["-O0"]}}
    aar = aar_with(project, lab_packages, "arm64-v8a", library)
    photo_project(project, devices={"it": device}, runtimes={"onnxruntime": {"precision": "int8"}}, sdks=aar)
    files = export_without_device(project, NO_ADB)["files"]
    assert [name for name in files if name.startswith(("assets", "java", "jniLibs", "libs"))] == [
        *(f"assets/net_model/{name}" for name in ("config.json", "files.txt", "labels.txt", "model.onnx")),
        "java/net_model/Model.java",
        *(f"jniLibs/arm64-v8a/{name}" for name in ("libc++_shared.so", "libnet_model.so", "libonnxruntime.so")),
        "libs/runtime.aar",
    ]
    assert_nothing_leaks(project)
    calls.unlink()
    make(project, folder := elsewhere(project), "library")
    assert {line.split()[0] for line in calls.read_text().splitlines()} == {"--target=aarch64-linux-android28"}
    built = read_binary(folder / "jniLibs/arm64-v8a/libnet_model.so", "")
    assert (built.arch, built.alignment >= 16384, "libonnxruntime.so" in built.needed) == ("aarch64", True, True)

    shutil.rmtree(project / "app")
    refused = export_without_device(project, NO_ADB, "--set", "gates.min_cosine=0.9999999999", status=3)
    assert "on this machine fails its gates" in refused["error"]
    assert not (project / "app").exists()


def test_snpe_is_deployed_and_checked_with_plain_adb_commands(user, lab, sdks, jdk):  # noqa: F811
    snapdragon(lab, SM8550)
    adb, aar = f"ADB={lab.adb}", Path(sdks[NEW], "lib/android/snpe-release.aar")
    aar.parent.mkdir(exist_ok=True)
    aar.write_text("an archive")
    device = {"url": PHONE, "target": {"os": "android", "abi": "x86_64", "soc": "SM8550"}}
    runtimes = {"snpe": {"backend": "dsp", "options": {"sdk_target": "x86_64-android"}}}
    photo = photo_project(user, name="2-cats", devices={"it": device}, runtimes=runtimes, sdks={"snpe": sdks[NEW]})
    export_without_device(user, NO_ADB)
    folder = elsewhere(user)
    assert make(user, folder, "test", adb, QUICKLY).endswith("passed\n")  # against the float model

    files = export(user)["files"]
    assert {"libs/snpe-release.aar", "jniLibs/x86_64/libSnpeHtpV73Skel.so", "jniLibs/x86_64/libSNPE.so"} < set(files)
    assert_nothing_leaks(user, "sdk_target")
    assert "holds a checked export" in export_without_device(user, NO_ADB, status=1)["error"]
    shutil.copytree(user / "app/golden", folder / "golden", dirs_exist_ok=True)
    assert make(user, folder, "test", adb).count("is off by 0;") == 8
    assert_same_classes(answer(user, folder, photo, adb)["classes"], predicted(user, photo)["classes"])
    commands = make(user, user / "app", "-n", "test")
    assert "adb -s '127.0.0.1:15555' push assets jniLibs sdk '/data/local/tmp/the_2_cats_model'/" in commands
    assert 'export ADSP_LIBRARY_PATH="$PWD/sdk/dsp;/system/lib/rfsa/adsp;' in commands
    assert "snpe-net-run --container assets/the_2_cats_model/model.dlc --input_list" in commands
    assert "--use_dsp --perf_profile high_performance --set_output_tensors logits,points" in commands
    lab.write({"phone/sys/devices/soc0/soc_id": 415})  # its DSP does not start, and snpe-net-run exits with 0
    assert "Target runtime is not available" in make(user, folder, "test", adb, status=2)

    # An app runs the DLC itself, between our preprocessing and our decoding.
    headers = Path(os.path.realpath(shutil.which("javac"))).parents[1] / "include"
    cmake(folder, f"-DJNI_INCLUDE_DIRS={headers};{headers}/linux", target="the_2_cats_model")
    lines = run_java(user, folder / "build/cmake", user.write("upright.png", zoo.photo(5)), "with a network")
    assert [name for by, name, _ in lines if by == "colours"] == CLASSES[:4:-1]


def test_an_old_snpe_on_a_board_gets_awkward_names_and_layouts_through_ssh(user, lab, sdks):  # noqa: F811
    user.write("net.onnx", cubes())
    device = lab.ssh("board", target=BOARD, folder="~/it's here")
    user.manifest(model="net.onnx", devices={"it": device}, runtimes=["snpe"], sdks={"snpe": sdks[OLD]})
    export_without_device(user, "devices.it.url=ssh://board:{port}")
    printed = make(user, user / "app", "test", f"SSH=ssh -F {lab.ssh_config}", "DEVICE=board", QUICKLY)
    assert (printed.count("ok    sample"), printed.endswith("passed\n")) == (6, True)


def cmake(folder, *options, target="all"):
    subprocess.run(
        ["cmake", "-S", folder, "-B", folder / "build/cmake", "-DCMAKE_BUILD_TYPE=None", *options], check=True
    )
    subprocess.run(["cmake", "--build", folder / "build/cmake", "-j2", "--target", target], check=True)


def test_cmake_builds_a_project_that_takes_tensors_and_loads_a_plugin(equipped, lab_packages):
    runtimes, host = {"onnxruntime": {"plugins": "swish.c"}}, {"url": "local", "toolchain": {"cflags": ["-O0"]}}
    prepare(equipped, lab_packages, runtimes, devices={"host": host})
    assert "model/plugins/libswish.so" in export(equipped)["files"]
    assert_nothing_leaks(equipped, lab_packages)
    cmake(folder := Path(shutil.move(equipped / "app", equipped / "another place")))
    subprocess.run(["ctest", "--no-tests=error", "--output-on-failure"], cwd=folder / "build/cmake", check=True)
    raw = equipped.write("x.raw", np.load(equipped / "tensors/0.npy").tobytes())
    found = json.loads(subprocess.check_output([folder / "build/cmake/demo", "--json", folder / "model", raw]))
    wanted = predicted(equipped, "tensors/0.npy")
    np.testing.assert_allclose(*(each["outputs"]["y"]["values"] for each in (found, wanted)), atol=1e-6)


@pytest.mark.parametrize("runtime", ["mnn", "ncnn"])
def test_the_other_adapters_with_a_real_sdk(equipped, runtime):
    if not (sdk := os.environ.get(variable := f"EDGEPIPE_TEST_{runtime.upper()}_SDK")):
        pytest.skip(f"{variable} does not name the SDK")
    photo = photo_project(equipped, runtimes={runtime: {"precision": "int8"}}, sdks={runtime: os.path.abspath(sdk)})
    assert export(equipped)["status"] == "ok"
    folder = elsewhere(equipped)
    assert make(equipped, folder, "test", QUICKLY).endswith("passed\n")
    assert_same_classes(answer(equipped, folder, photo)["classes"], predicted(equipped, photo)["classes"], 1e-2)
