"""A real Dask scheduler, real workers and a real S3 server, all on loopback."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time

import psutil

S3_SECRET = "s3-secret-of-the-lab"


class Server:
    def __init__(self, argv, folder, env, ready, prefix=()):
        folder.mkdir(exist_ok=True)
        self.folder, self._nested = folder, bool(prefix)
        with open(folder / "log", "wb") as log:
            self._process = subprocess.Popen([*prefix, *argv], cwd=folder, env=env, stdout=log, stderr=log)
        self._ready = ready

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait(self, pattern=None, seconds=60):
        """For a line of its log. Returns the pattern's group."""
        deadline = time.monotonic() + seconds
        while not (found := re.findall(pattern or self._ready, self.log)):
            assert self._process.poll() is None, self.log
            assert time.monotonic() < deadline, self.log
            time.sleep(0.02)
        return found[0]

    @property
    def process(self):
        """Inside the lab of devices, it is a child of nsenter."""
        started = psutil.Process(self._process.pid)
        return started.children()[0] if self._nested else started

    def stop(self, number=signal.SIGKILL):
        if self._process.poll() is None:
            with contextlib.suppress(psutil.Error, IndexError):
                self.process.send_signal(number)
        return self._process.wait(30)


class Servers(contextlib.ExitStack):
    """Each has a folder of its own, with its own cache. `prefix` starts them inside the lab of devices."""

    def __init__(self, root, env, prefix=()):
        super().__init__()
        self._root, self._prefix = root, prefix
        self.env = {name: value for name, value in env.items() if not name.startswith(("AWS_", "RCLONE_"))}
        self.env["AWS_EC2_METADATA_DISABLED"] = "true"
        self.address = None

    def start(self, name, argv, ready, env=None):
        folder = self._root / name
        env = self.env | {"EDGEPIPE_CACHE": str(folder / "cache")} | (env or {})
        server = Server(argv, folder, env, ready, self._prefix)
        self.callback(server.stop)
        return server

    def scheduler(self, address="tcp://127.0.0.1:0"):
        argv = [sys.executable, "-m", "edgepipe", "cluster", "scheduler", address]
        server = self.start("scheduler", argv, r"Listening at (\S+)")
        self.address = server.wait()
        return server

    def worker(self, name, *args, env=None, adb=False):
        """Not yet joined, so that several can start at once."""
        options = ["--name", name, "-j", "1", *(() if adb else ("--no-adb",)), *map(str, args)]
        return self.start(name, [sys.executable, "-m", "edgepipe", "worker", self.address, *options], "Joined", env)

    def workers(self, *names, **options):
        started = [self.worker(name, **options) for name in names]
        for each in started:
            each.wait()
        return started

    def s3(self):
        """Returns it, with the variables that make its bucket the shared cache."""
        (self._root / "s3/data/bucket").mkdir(parents=True, exist_ok=True)
        argv = ["rclone", "serve", "s3", "data", "--addr", "127.0.0.1:0", "--auth-key", f"lab,{S3_SECRET}"]
        options = ["--config", os.devnull, "--cache-dir", "cache", "--etag-hash", ""]
        server = self.start("s3", [*argv, *options], r"(http://127\.0\.0\.1:\d+)")
        return server, s3_variables(server.wait())


def s3_variables(endpoint):
    return {
        "EDGEPIPE_SHARED_CACHE": "s3://bucket/team",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "lab",
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
