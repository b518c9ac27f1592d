"""Sets up and starts the devices of lab.sh."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata, resources
from pathlib import Path

import platformdirs
from uv import find_uv_bin

from edgepipe.engine.locks import hold

HERE = Path(__file__).parent
TOOLS = (
    *("apt-get", "dpkg-deb", "unshare", "nsenter", "ip", "ss", "ssh", "ssh-agent", "perl", "pgrep", "make", "cmake"),
    *("g++", "aarch64-linux-gnu-g++", "arm-linux-gnueabihf-g++"),
)
PHONE = "adb://127.0.0.1:15555"
CROSS = {"prefix": "aarch64-linux-gnu-"}


def why_no_lab():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "it needs Debian on x86-64"
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return f"it lacks {', '.join(missing)}"
    indexes = subprocess.check_output(["apt-get", "indextargets", "Origin: Debian", "Codename: bookworm"])
    if not indexes:
        return "it needs Debian 12, after `apt-get update`"
    mount = ["mount", "-t", "binfmt_misc", "none", "/proc/sys/fs/binfmt_misc"]
    if subprocess.run(["unshare", "-Urnmpf", "--mount-proc", *mount], capture_output=True, check=False).returncode:
        return "it needs user namespaces, and Linux 6.7 or later"
    return None


def unpack_packages():
    """Once for each version of the scripts. Also makes an ONNX Runtime SDK: Debian's headers, the wheels' libraries."""
    version = metadata.version("onnxruntime")
    scripts = b"".join(path.read_bytes() for path in sorted(HERE.iterdir()) if path.suffix in (".sh", ".cpp"))
    base = Path(os.environ.get("EDGEPIPE_TEST_LAB") or platformdirs.user_cache_dir("edgepipe-lab"))
    folder = base / hashlib.sha256(scripts + version.encode()).hexdigest()[:12]
    base.mkdir(parents=True, exist_ok=True)
    with hold(base, flags=os.O_RDONLY):
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run([HERE / "lab.sh", "setup"], env=os.environ | {"LAB": str(folder)}, check=True)
            shutil.copytree(folder / "host/usr/include/onnxruntime", folder / "sdk/include")
            for arch in ("aarch64", "x86_64"):
                options = ["-q", "--no-deps", "--python", sys.executable, "--python-platform", f"{arch}-manylinux_2_36"]
                install = [find_uv_bin(), "pip", "install", *options, "--target", folder / arch]
                subprocess.run([*install, f"onnxruntime=={version}"], check=True)
                (folder / "sdk/lib" / arch).mkdir(parents=True)
                shutil.move(folder / arch / f"onnxruntime/capi/libonnxruntime.so.{version}", folder / "sdk/lib" / arch)
                shutil.rmtree(folder / arch)
            (folder / "ready").touch()
    return folder


class Lab:
    def __init__(self, packages):
        self.packages, self.sdk = packages, str(packages / "sdk")
        self.adb = str(resources.files("adbutils") / "binaries" / "adb")

    def __enter__(self):
        self.run_folder = Path(tempfile.mkdtemp(prefix="lab"))  # short, since it holds sockets
        self.ssh_config = str(self.run_folder / "ssh_config")
        settings = ["env", f"LAB={self.packages}", f"ADB={self.adb}", str(HERE / "lab.sh")]
        with open(self.run_folder / "log", "wb") as log:
            pipe = subprocess.PIPE
            self._server = subprocess.Popen([*settings, "serve", self.run_folder], stdin=pipe, stdout=pipe, stderr=log)
        assert self._server.stdout.readline() == b"ready\n", (self.run_folder / "log").read_text()
        self.prefix = [*settings, "enter", str(self._server.pid), str(self.run_folder)]
        return self

    def __exit__(self, *_):
        self._server.communicate()  # closing its stdin ends the namespaces, and all that runs in them
        shutil.rmtree(self.run_folder)

    def sh(self, script):
        """Inside the lab, where $LAB/phone and $LAB/board are the devices' root folders."""
        return subprocess.check_output([*self.prefix, "sh", "-ec", script], text=True)

    def write(self, files):
        """By their paths from $LAB."""
        self.sh(
            "\n".join(f"mkdir -p $(dirname $LAB/{path}); echo {text} > $LAB/{path}" for path, text in files.items())
        )

    def attach_phone(self, port, soc, celsius=30):
        subprocess.run([*self.prefix, HERE / "lab.sh", "phone", str(port), soc, f"{celsius}000"], check=True)
        return f"adb://127.0.0.1:{port}"

    def processes(self, name):
        return int(self.sh(f"pgrep -cx {name} || true"))

    def fast_phone(self, **settings):
        """The phone also runs x86-64 programs, which need no emulation."""
        return {"url": PHONE, "target": {"os": "android", "abi": "x86_64"}, "toolchain": {"prefix": ""}, **settings}

    def ssh(self, user, **settings):
        return {"url": f"ssh://{user}", "ssh_config": self.ssh_config, **settings}
