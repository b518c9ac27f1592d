"""The states that a real adbd cannot be brought into here come from a stand-in for the adb server."""

import socketserver
import threading

import pytest
import zoo
from lab.fixture import PHONE

DEVICES = "a\tunauthorized\nb\toffline\nc\tno permissions (missing udev rules?); see [a page]\nold\tdevice\n"
ANSWERS = {"host:devices": DEVICES, "host:version": f"{39:04x}"}  # older than any client, which would restart it


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        if size := self.rfile.read(4):
            request = self.rfile.read(int(size, 16)).decode()
            self.server.requests.append(request)
            answer = ANSWERS.get(request, "cmd")
            self.wfile.write(f"OKAY{len(answer):04x}{answer}".encode())


@pytest.fixture
def stand_in():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def adb_calls(project):
    """An adb that only notes that it was called."""
    project.write("adb", '#!/bin/sh\ntouch "$0.called"').chmod(0o755)
    project.env["ADBUTILS_ADB_PATH"] = str(project / "adb")
    return (project / "adb.called").exists


def test_each_state_gets_its_remedy(project, stand_in, adb_calls):
    project.env["ANDROID_ADB_SERVER_PORT"] = str(stand_in.server_address[1])
    problems = {each["subject"]: each["message"] for each in project.cli("doctor", "--json", status=1)["findings"]}
    assert problems["adb://a"] == "adb://a: unauthorized. Unlock the phone and accept the USB debugging prompt."
    assert "adb reconnect" in problems["adb://b"]
    assert "udev rule" in problems["adb://c"]
    assert "Android 7" in problems["adb://old"]
    assert "several devices are attached: a, b, c, old" in project.cli("devices", "adb://").stdout
    project.env["ANDROID_ADB_SERVER_PORT"] = "abc"
    assert "set it to a port number" in project.cli("devices", "adb://").stdout
    assert not adb_calls()
    assert "host:kill" not in stand_in.requests


def test_adb_is_left_alone_unless_a_chosen_variant_needs_it(project, lab, adb_calls):
    project.prefix = [*lab.prefix, "env", "ANDROID_ADB_SERVER_PORT=9"]
    project.write("net.onnx", zoo.dense())
    far = {"url": "adb://x", "server": "127.0.0.1:9"}
    project.manifest(model="net.onnx", runtimes=["mnn"], devices={"host": "local", "far": far, "near": "adb://x"})
    project.run("--only", "host/*")
    assert "cannot reach the adb server at 127.0.0.1:9" in project.run("--only", "far/*", status=1).stderr
    assert not adb_calls()
    project.run("--only", "near/*", status=1)
    assert adb_calls()


def test_a_phone_is_connected_over_tcp_through_another_server(project, lab):
    lab.sh("ANDROID_ADB_SERVER_PORT=15038 $ADB start-server")
    project.manifest(steps={"a": {"run": "true"}}, devices={"phone": {"url": PHONE, "server": "127.0.0.1:15038"}})
    assert "edgelab LAB1 (emulated)" in project.cli("devices", "net.yaml").stdout
    assert "127.0.0.1:15555" in lab.sh("ANDROID_ADB_SERVER_PORT=15038 $ADB devices")
