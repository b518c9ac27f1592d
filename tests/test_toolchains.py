import io
import os
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
import zoo
from hypothesis import given
from hypothesis import strategies as st
from lab.fixture import CROSS, PHONE

from edgepipe.runtimes.registry import runtime_named
from edgepipe.toolchains.elf import read_binary
from edgepipe.toolchains.makefile import recipe

HERE = Path(__file__).parent
NDK_ABIS = {
    "arm64-v8a": ("aarch64-linux-android", "aarch64-linux-android", "aarch64-linux-gnu-gcc"),
    "armeabi-v7a": ("armv7a-linux-androideabi", "arm-linux-androideabi", "arm-linux-gnueabihf-gcc"),
    "x86_64": ("x86_64-linux-android", "x86_64-linux-android", "gcc"),
}


@given(st.lists(st.text("a $#\\'\"()%:=;`*猫\t{}", max_size=8), min_size=1, max_size=3))
def test_any_words_pass_through_make_and_the_shell(words):
    makefile = f"WORDS = {recipe(words)}\nall:\n\t@printf '[%s]' $(WORDS)\n"
    printed = subprocess.check_output(["make", "-sf", "-"], input=makefile, text=True)
    assert printed == "".join(f"[{word}]" for word in words)


def manifest(project, device, sdk=None, runtime="onnxruntime"):
    project.write("net.onnx", zoo.dense())
    project.manifest(model="net.onnx", runtimes=[runtime], devices={"it": device}, sdks={runtime: sdk} if sdk else {})


def tiny_project(project, lab_packages):
    shutil.copytree(HERE / "tiny_sdk", project / "tiny sdk")
    shutil.copytree(lab_packages / "sdk/include", project / "tiny sdk/include")
    return {"source": "tiny sdk", "cmake": {"TINY_VERSION": "7.7-tiny"}}


def tiny_library(path, compiler="gcc", *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    sources = [HERE / "tiny_sdk" / name for name in ("top.c", "middle.c", "bottom.c")]
    command = [compiler, "-shared", "-fPIC", "-nostdlib", '-DVERSION="0"', f"-Wl,-soname,{path.name}", *flags]
    subprocess.run([*command, *sources, "-o", path], check=True)
    return path


def stand_in_ndk(project):
    ndk = shutil.copytree(HERE / "ndk_stand_in", project / "Android Sdk/ndk/27.2.1")
    (project / "Android Sdk/ndk/9.0.0").mkdir()
    prebuilt = ndk / "toolchains/llvm/prebuilt/linux-x86_64"
    for _, triple, compiler in NDK_ABIS.values():
        tiny_library(prebuilt / "sysroot/usr/lib" / triple / "libc++_shared.so", compiler)
    project.env = {name: value for name, value in project.env.items() if not name.startswith("ANDROID_NDK")}
    project.env["ANDROID_HOME"] = str(project / "Android Sdk")
    return prebuilt / "bin/calls.log"


def runner_folder(project):
    return project / project.build()["variants"][0]["runner_dir"]


def android(abi, **target):
    return {"url": "adb://absent", "target": {"os": "android", "abi": abi, **target}}


def test_a_cmake_project_is_cross_built_for_armhf_and_starts_on_the_device(project, lab):
    device = android("armeabi-v7a") | {"url": PHONE, "toolchain": {"prefix": "arm-linux-gnueabihf-"}}
    manifest(project, device, tiny_project(project, lab.packages))
    assert "the native runner starts, with onnxruntime 7.7-tiny" in project.cli("doctor", "net.yaml").stdout
    assert sorted(os.listdir(runner_folder(project) / "sdk/lib")) == [
        "libbottom.so",
        "libmiddle.so",
        "libonnxruntime.so.1",
    ]
    assert project.build()["tasks"]["ran"] == 0
    misspelt = project.build("--set", "sdks.onnxruntime.cmake.TINY_VERSON=1", status=2)
    assert 'unknown CMake option "TINY_VERSON"; did you mean "TINY_VERSION"?' in misspelt.stderr


def test_a_missing_library_is_named_before_any_model_is_sent(project, lab):
    tiny_project(project, lab.packages)
    subprocess.run(
        "cmake -B lib && cmake --build lib && rm lib/libbottom.so", shell=True, cwd=project / "tiny sdk", check=True
    )
    manifest(project, lab.fast_phone(), "tiny sdk")
    assert "The device lacks libbottom.so, and so does the SDK" in project.run(status=1).stderr
    assert not lab.sh("find $LAB/phone/data -name model.onnx")


def test_a_makefile_builds_alone_and_follows_its_flags_and_its_compiler(project, lab_packages):
    project.write("odd $dir #1/words.h", "static_assert(sizeof WORDS == 8 && WORDS[2] == '$', \"quoted wrongly\");")
    flags = ["-include", str(project / "odd $dir #1/words.h"), '-DWORDS="a $b #c"']
    compiler = project.write("my tools/cross-g++", '#!/bin/sh\nexec aarch64-linux-gnu-g++ "$@"\n')
    compiler.chmod(0o755)
    device = {"url": "ssh://absent", "target": {"os": "linux", "abi": "aarch64"}}
    manifest(project, device | {"toolchain": {"prefix": "my tools/cross-", "cflags": flags}}, str(lab_packages / "sdk"))
    folder = shutil.copytree(runner_folder(project), project.root / "elsewhere")
    built = (folder / "runner").read_bytes()
    subprocess.run("make clean && make -j2", shell=True, cwd=folder, check=True)
    assert (folder / "runner").read_bytes() == built

    compiler.write_text(compiler.read_text() + "# upgraded\n")
    reasons = project.plan("--build")["prepare the onnxruntime SDK for linux aarch64"]["reasons"]
    assert reasons == ["setting compiler version changed"]


@pytest.mark.parametrize(
    ("target", "toolchain", "message"),
    [
        ({"abi": "x86_64", "glibc": "2.17"}, {}, "runner needs glibc 2.34, and the device has 2.17"),
        ({"abi": "x86_64", "page_size": 16384}, {}, "is aligned for 4 KB pages"),
        ({"abi": "armhf"}, {}, "has no libonnxruntime.so for Linux arm, only for Linux aarch64, Linux x86_64"),
        ({"abi": "aarch64"}, {"prefix": "nowhere-"}, "there is no nowhere-g++"),
    ],
)
def test_what_cannot_run_on_the_target_is_refused_without_the_device(project, lab, target, toolchain, message):
    manifest(project, {"url": "ssh://absent", "target": {"os": "linux", **target}, "toolchain": toolchain}, lab.sdk)
    assert message in project.build(status=2).stderr


@pytest.mark.parametrize("abi", NDK_ABIS)
def test_the_ndk_gets_its_documented_command_lines(project, lab_packages, abi):
    calls = stand_in_ndk(project)
    manifest(project, android(abi) | {"toolchain": {"api": 28}}, tiny_project(project, lab_packages))
    folder = runner_folder(project)
    assert all(line.startswith(f"--target={NDK_ABIS[abi][0]}28 ") for line in calls.read_text().splitlines())
    assert (folder / "sdk/lib/libc++_shared.so").exists()
    assert min(read_binary(folder / name, "").alignment for name in ("runner", "sdk/lib/libbottom.so")) >= 16384


def test_only_the_sdk_for_the_devices_platform_is_needed(project, lab):
    sdks = {"android-arm64": "${NO_SUCH_SDK}", "linux-aarch64": "https://127.0.0.1:9/sdk.zip", "android-x64": lab.sdk}
    manifest(project, lab.fast_phone(), sdks)
    assert project.build().statuses == ["unchecked"]
    arm = ("--set", "devices.it.target.abi=arm64-v8a")
    assert "NO_SUCH_SDK is not set" in project.build(*arm, status=2).stderr


def test_onnx_runtimes_releases_are_fetched_where_no_sdk_is_named(project, server, lab_packages):
    stand_in_ndk(project)
    headers = sorted((lab_packages / "sdk/include").glob("*.h"))
    aar, tgz = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(aar, "w") as archive:
        for header in headers:
            archive.write(header, f"headers/{header.name}")
        for abi, (*_, compiler) in NDK_ABIS.items():
            archive.write(tiny_library(project / abi / "libonnxruntime.so", compiler), f"jni/{abi}/libonnxruntime.so")
    with tarfile.open(fileobj=tgz, mode="w:gz") as archive:
        library = tiny_library(project / "linux/libonnxruntime.so.1", "aarch64-linux-gnu-gcc")
        (project / "linux/libonnxruntime.so").symlink_to(library.name)
        archive.add(library.parent, "onnxruntime-linux-aarch64-1.32.0/lib")
        archive.add(headers[0].parent, "onnxruntime-linux-aarch64-1.32.0/include")
    server.files = {
        "/com/microsoft/onnxruntime/onnxruntime-android/1.32.0/onnxruntime-android-1.32.0.aar": aar.getvalue(),
        "/microsoft/onnxruntime/releases/download/v1.32.0/onnxruntime-linux-aarch64-1.32.0.tgz": tgz.getvalue(),
    }
    manifest(project, android("armeabi-v7a"))
    project.env.pop("EDGEPIPE_MAVEN_URL", None)
    assert "set EDGEPIPE_MAVEN_URL" in project.build(status=2).stderr
    project.env |= {"EDGEPIPE_GITHUB_URL": server.url, "EDGEPIPE_MAVEN_URL": server.url}
    assert read_binary(runner_folder(project) / "sdk/lib/libonnxruntime.so", "").arch == "arm"
    manifest(project, {"url": "ssh://absent", "target": {"os": "linux", "abi": "aarch64"}})
    assert os.listdir(runner_folder(project) / "sdk/lib") == ["libonnxruntime.so.1"]
    assert [path for path, _ in server.requests] == list(server.files)


def test_mnns_android_release_is_pinned_and_it_has_none_for_arm_linux(project, server, lab_packages):
    project.env["EDGEPIPE_GITHUB_URL"] = server.url
    manifest(project, android("arm64-v8a") | {"toolchain": CROSS}, runtime="mnn")
    assert "mnn_3.6.1_android_armv7_armv8_cpu_opencl_vulkan.zip has sha256" in project.build(status=2).stderr
    assert ("/alibaba/MNN/raw/3.6.1/include/MNN/expr/Module.hpp", None) in server.requests
    manifest(project, {"url": "ssh://absent", "target": {"os": "linux", "abi": "aarch64"}}, runtime="mnn")
    assert "mnn has no release for linux aarch64" in project.build(status=2).stderr


@pytest.fixture
def mnn_sdk():
    if not os.environ.get("EDGEPIPE_TEST_MNN_SDK"):
        pytest.skip("EDGEPIPE_TEST_MNN_SDK does not name a folder with MNN's include/ and its libraries")
    return Path(os.environ["EDGEPIPE_TEST_MNN_SDK"]).resolve()


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_the_mnn_adapter_runs_with_a_real_sdk(project, mnn_sdk, lab, arch):
    if arch not in {read_binary(path, "").arch for path in mnn_sdk.rglob("libMNN.so")}:
        pytest.skip(f"this SDK has no library for {arch}")
    devices = {"it": lab.fast_phone() if arch == "x86_64" else lab.ssh("board")}
    runtimes = {
        "mnn": {"precision": ["fp32", "int8"], "options": {"power": "high"}},
        "gpu": {"runtime": "mnn", "backend": "gpu"},
    }
    zoo.classifier_project(project, devices=devices, runtimes=runtimes, sdks={"mnn": str(mnn_sdk)})
    full, small, gpu = project.run(status=1)["variants"]
    assert [(each["status"], each["runner"]) for each in (full, small)] == [("ok", "native")] * 2
    assert (small["model"]["int8_share"], small["accuracy"]["cosine"] > 0.999) == (1, True)
    assert "MNN has no opencl backend here" in gpu["error"]
    if arch == "x86_64":
        cpus = "phone/sys/devices/system/cpu"
        lab.write({f"{cpus}/cpu{cpu}/cpufreq/cpuinfo_max_freq": 10**6 * (cpu + 1) for cpu in (0, 1)})
        lab.write({f"{cpus}/cpufreq/policy{cpu}/affected_cpus": cpu for cpu in (0, 1)})
        lab.write({f"{cpus}/cpufreq/policy{cpu}/cpuinfo_max_freq": 10**6 * (cpu + 1) for cpu in (0, 1)})
        contrary = "runtimes.mnn={cores: big, threads: 2, options: {power: low}}"
        assert "moved itself to CPUs [0]" in project.run("--only", "*/mnn/*/fp32", "--set", contrary, status=1).stderr
    for name in ("branch", "integer input", "packed output", "odd names"):
        project.write("net.onnx", zoo.ODD_MODELS[name])
        project.manifest(model="net.onnx", runtimes=["mnn"], devices=devices, sdks={"mnn": str(mnn_sdk)})
        assert project.run().statuses == ["ok"]


def test_mnns_linux_release_and_its_loose_headers_make_a_runner(project, server, mnn_sdk):
    libraries = [path for path in mnn_sdk.rglob("libMNN*.so") if read_binary(path, "").arch == "x86_64"]
    if not libraries:
        pytest.skip("this SDK has no library for x86_64")
    archive_file, *headers = runtime_named("mnn").sdk.releases["linux-x86_64"]
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.write(tiny_library(project / "libMNN.so"), "mnn/lib/Debug/libMNN.so")
        for path in libraries:
            archive.write(path, f"mnn/lib/Release/{path.name}")
    server.files = {
        f"/{each.path}": (mnn_sdk / each.path[each.path.index("include/") :]).read_bytes() for each in headers
    }
    server.files[f"/{archive_file.path}"] = packed.getvalue()
    project.env["EDGEPIPE_GITHUB_URL"] = server.url
    manifest(project, {"url": "local", "runner": "native"}, runtime="mnn")
    assert project.run().statuses == ["ok"]
