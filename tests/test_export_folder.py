"""What `export` may write over, and what of this machine it leaves out."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import zoo

from edgepipe.devices.platforms import Platform
from edgepipe.errors import InputError
from edgepipe.export import folder as delivering
from edgepipe.export.folder import LEDGER, deliver
from edgepipe.export.layout import identifier
from edgepipe.export.portable import portable_compiler, portable_device, written_at
from edgepipe.manifest.load import load_manifest
from edgepipe.toolchains.compilers import find_compiler
from edgepipe.toolchains.makefile import render


@pytest.fixture
def send(project):
    def delivered(**texts):
        files = {name.replace("_", "/"): project.write(f"new/{name}", text) for name, text in texts.items()}
        return deliver(project / "app", files)

    return delivered


def held(project):
    files = (each for each in (project / "app").rglob("*") if each.is_file() and each.name != LEDGER)
    return {str(each.relative_to(project / "app")): each.read_text() for each in files}


def test_a_folder_that_export_did_not_make_is_refused_before_any_work(project):
    zoo.classifier_project(project)
    project.write("app/Makefile", "mine")
    for to, message in (
        ("app", "`export` did not make it"),
        ("app/Makefile", "Not a directory"),
        (".", "did not make"),
    ):
        refused = project.cli("export", "net.yaml", "--only", "*/mnn/*/fp32", "--to", to, status=2)
        assert (message in refused.stderr, refused.ran) == (True, [])
    assert held(project) == {"Makefile": "mine"}
    assert "choose it with --only" in project.cli("export", "net.yaml", "--to", "new", status=2).stderr
    assert not (project / "new").exists()


def test_a_second_export_renews_our_files_and_keeps_the_users(project, send):
    send(a="1", src_b="1", old_c="1", gone="1", same="1")
    project.write("app/src/b", "edited")
    project.write("app/src/mine", "mine")
    (project / "app/gone").unlink()
    again = send(a="2", src_b="1", gone="1", same="1")
    assert (again.written, again.kept) == (["a", "gone"], ["src/b"])
    assert held(project) == {"a": "2", "src/b": "edited", "src/mine": "mine", "gone": "1", "same": "1"}
    assert not (project / "app/old").exists()


@pytest.mark.parametrize("change", ["edited", "edited and dropped", "added", "linked", "linked folder"])
def test_nothing_is_written_where_a_change_would_be_lost(project, send, change):
    send(a="1", src_b="1")
    outside = project.write("outside/b", "1")
    if change == "linked":
        (project / "app/src/b").unlink()
        (project / "app/src/b").symlink_to(outside)
    elif change == "linked folder":
        (project / "app/src").rename(project / "moved")
        (project / "app/src").symlink_to(outside.parent)
    else:
        project.write("app/src/c" if change == "added" else "app/src/b", "mine")
    before = held(project)
    with pytest.raises(InputError, match=r"your changes to src/[bc]"):
        send(a="2", src_c="2", **{} if change == "edited and dropped" else {"src_b": "2"})
    assert (held(project), outside.read_text()) == (before, "1")


def test_a_ledger_cannot_name_files_outside_its_folder(project, send):
    send(a="1")
    outside = project.write("outside", "1")
    digests = json.loads((project / "app" / LEDGER).read_text())["a"]
    for name in ("../outside", str(outside)):
        project.write(f"app/{LEDGER}", json.dumps({name: digests}))
        with pytest.raises(InputError, match="did not make it"):
            send(a="1")
    assert outside.exists()


def test_an_interrupted_export_is_finished_by_the_next(project, send, monkeypatch):
    send(a="1", b="1")
    replace = delivering._replace

    def interrupted(*paths):
        replace(*paths)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(delivering, "_replace", interrupted)
        send(a="2", b="2")
    assert held(project) == {"a": "2", "b": "1"}
    assert send(a="1", b="3").kept == []
    assert held(project) == {"a": "1", "b": "3"}


def test_any_name_gives_an_identifier():
    names = ["class", "Inception-v3", "2 cats", "猫", "face_model", "model"]
    wanted = ["class_model", "inception_v3_model", "the_2_cats_model", "the_model", "face_model", "model_model"]
    assert list(map(identifier, names)) == wanted


def test_paths_and_variables_stay_out_of_the_makefile(project, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "abcdef123")
    monkeypatch.setenv("BOARD", "pi@board.example")
    monkeypatch.setenv("HOST", "pi")
    project.write("root/usr/include/it.h", "")
    project.write("tools/my-g++", "").chmod(0o755)
    cflags = ["-mcpu=cortex-a76", "-include", "/opt/it.h", "-I/opt/more", "-DKEY=${API_TOKEN}", "-DHALF=1/2"]
    cflags.append("-DSHORT=${HOST}")
    toolchain = {
        "prefix": "tools/my-",
        "sysroot": "root",
        "cflags": cflags,
        "ldflags": ["-Wl,-rpath,/opt/lib", "-L/opt"],
    }
    device = {"url": "ssh://${BOARD}", "folder": "~/it's $here #1", "ssh_config": "root", "toolchain": toolchain}
    project.manifest(model="net.onnx", runtimes=["mnn"], devices={"it": device})
    loaded, platform = load_manifest(project / "net.yaml"), Platform("linux", "aarch64")
    settings, written = loaded.manifest.devices["it"], written_at(loaded.nodes, "devices", "it")
    found = find_compiler(platform, settings.toolchain.model_dump(mode="json"))
    compiler = portable_compiler(found, settings.toolchain, loaded.variables, written)
    place = portable_device(settings, platform, "net_model", written)
    assert (compiler.cxx, compiler.cflags) == ("my-g++", ["-mcpu=cortex-a76", "-DHALF=1/2"])
    assert compiler.ldflags == ["-Wl,-rpath,/opt/lib"]
    assert not [each for each in (str(project.root), "abcdef123", "board.example") if each in f"{compiler}{place}"]
    makefile = f"quote = '$1'\nF = {compiler.target_flags}\n$(info $F)\nall:;"
    printed = subprocess.check_output(["make", "-sf", "-", "SYSROOT=/a b"], input=makefile, text=True)
    assert printed == "--sysroot='/a b'\n"
    assert loaded.variables.secrets_in("x abcdef123 pi@board.example") == ["API_TOKEN"]


def test_the_makefile_has_the_device_as_the_manifest_wrote_it(project, monkeypatch):
    def deployed(folder, **environment):
        device = {"url": "ssh://${LOGIN:-alice}@${HOST}", "folder": folder}
        project.manifest(model="net.onnx", runtimes=["mnn"], devices={"it": device})
        loaded, platform = load_manifest(project / "net.yaml"), Platform("linux", "aarch64")
        written = written_at(loaded.nodes, "devices", "it")
        makefile = render(
            "export/Makefile.j2",
            device=portable_device(loaded.manifest.devices["it"], platform, "net", written),
            layout=SimpleNamespace(name="net", libraries="lib", model="model", for_app=False, platform=platform),
            variant=loaded.variants[0],
            net_run="run",
        )
        command = ["make", "-sf", "-", "show"]
        makefile += "show: ; $(info $(HOST) $(THERE))"
        env = {"PATH": os.defpath} | environment
        done = subprocess.run(command, input=makefile, env=env, capture_output=True, text=True, check=False)
        return done.stderr or shlex.split(done.stdout)[1:]

    monkeypatch.setenv("HOST", "pi")
    assert deployed("~/it's $here #1", HOST="b") == ["ssh://alice@b", "./it's $here #1/net"]
    assert deployed(f"{Path.home()}/a", HOST="b", LOGIN="$(c)") == ["ssh://$(c)@b", f"{Path.home()}/a/net"]
    assert deployed("/${WHERE:-a,b)}", HOST="b")[1] == "/a,b)/net"
    assert "HOST is not set" in deployed("/a")
    assert "WHERE is not set" in deployed("/opt/${WHERE}", HOST="b")
