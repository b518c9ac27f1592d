"""Worker processes. One that crashes fails only its own task."""

import contextlib
import json
import os
import subprocess
import threading
from pathlib import Path

from edgepipe import errors
from edgepipe.engine.children import Children, describe_exit, end_group, python_module
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import Json

_WORKER_ENV = {
    # The scheduler hands out the cores; numpy's own threads would also spin beside a timing.
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONFAULTHANDLER": "1",
}


class WorkerPool:
    def __init__(self, children: Children, scratch: Path) -> None:
        self._children = children
        self._scratch = scratch
        self._lock = threading.Lock()
        self._workers: list[subprocess.Popen[bytes]] = []
        self._busy: set[int] = set()

    def call(self, function: str, context: Context, fresh: bool) -> Made:
        request = {
            "function": function,
            "params": context.params,
            "values": context.values,
            "inputs": {name: tree.to_json() for name, tree in context.inputs.items()},
            "paths": {
                blob.digest: str(context.locate(blob))
                for tree in context.inputs.values()
                for blob in tree.files.values()
            },
            "folder": str(context.folder),
            "cores": context.cores,
            "device": context.device,
        }
        worker = self._take(fresh, context)
        answer = None
        try:
            answer = _ask(worker, request, context)
        finally:
            self._give_back(worker, keep=answer is not None and not fresh)
        if answer is None:
            raise context.failure(f"its process {describe_exit(worker.returncode)}")
        if "error" in answer:
            raise getattr(errors, answer["type"], errors.TaskError)(answer["error"])
        return Made({name: Path(path) for name, path in answer["outputs"].items()}, answer["value"])

    def close(self) -> None:
        with self._lock:
            idle = [worker for worker in self._workers if worker.pid not in self._busy]
        for worker in idle:
            self._give_back(worker, keep=False)

    def _take(self, fresh: bool, context: Context) -> subprocess.Popen[bytes]:
        with self._lock:
            # The oldest has imported the most.
            idle = (worker for worker in self._workers if worker.pid not in self._busy and worker.poll() is None)
            worker = None if fresh else next(idle, None)
            if worker is None:
                argv, pipe = python_module("edgepipe.engine.worker"), subprocess.PIPE
                with open(context.log, "ab") as log:
                    worker = self._children.start(argv, self._scratch, os.environ | _WORKER_ENV, pipe, log, pipe)
                self._workers.append(worker)
            self._busy.add(worker.pid)
            return worker

    def _give_back(self, worker: subprocess.Popen[bytes], keep: bool) -> None:
        with self._lock:
            self._busy.discard(worker.pid)
            if keep:
                return
            self._workers.remove(worker)
        with contextlib.suppress(BrokenPipeError), worker:
            end_group(worker)


def _ask(worker: subprocess.Popen[bytes], request: Json, context: Context) -> Json:
    """The worker's answer, or None if it died."""
    assert worker.stdin
    assert worker.stdout
    with contextlib.suppress(BrokenPipeError):
        worker.stdin.write(json.dumps(request).encode() + b"\n")
        worker.stdin.flush()
    for line in worker.stdout:
        if not line.endswith(b"\n"):
            break
        message = json.loads(line)
        if "progress" not in message:
            return message
        context.progress(message["progress"])
    worker.wait()
    return None
