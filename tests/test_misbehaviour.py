"""A runtime that lies, crashes or starts slowly. No real one does so on demand, so the example extension is made to."""

import shutil
from pathlib import Path

import zoo
from test_extensions import edit, install

ADAPTER = """
import os, signal

class DenseAdapter(DenseAdapter):
    def __init__(self, setup):
        super().__init__(setup)
        self.backend_used = "cpu" if setup.backend == "fallen" else setup.backend
        self._is_timed = '"warmup"' in open("job.json").read()
        time.sleep(0.1 * self._is_timed)

    def bind(self, sample):
        honest, backend, pauses = super().bind(sample), self._setup.backend, [0.3, 0.2] * self._is_timed

        def infer():
            if backend == "crashing":
                print("last words", flush=True)
                os.kill(os.getpid(), signal.SIGSEGV)
            time.sleep(pauses.pop(0) if pauses else 0.002)
            (y,) = honest()
            return [y * (backend != "unfinished" or not self._is_timed) + 0.1 * (backend == "bent")]

        return infer
"""
CONVERTER = """
import os, signal

def convert(context, honest=convert):
    return os.kill(os.getpid(), signal.SIGKILL) if context.params["greedy"] else honest(context)
"""
BACKENDS = ["cpu", "bent", "fallen", "unfinished", "crashing"]


def test_each_backend_has_to_earn_its_own_number(project):
    source = shutil.copytree(Path(__file__).with_name("dense_runtime"), project.root / "source")
    package = source / "src/dense_runtime"
    for file, code in (("adapter.py", ADAPTER), ("convert.py", CONVERTER)):
        (package / file).write_text((package / file).read_text() + code)
    edit(package / "runtime.py", '{"cpu": ("fp32",)}', f'dict.fromkeys({BACKENDS}, ("fp32",))')
    edit(package / "runtime.py", "inputs={", 'params={"greedy": request.label == "greedy"}, inputs={')
    install(project, source)
    project.write("net.onnx", zoo.dense())
    project.manifest(model="net.onnx", runtimes={"dense": {"backend": BACKENDS}, "greedy": {"runtime": "dense"}})
    answer = project.run("--set", "benchmark.warmup=1", "--set", "benchmark.min_runs=5", status=1)
    slow, bent, fallen, unfinished, crashing, greedy = answer["variants"]
    assert answer.statuses == ["ok", "gate_failed", *["failed"] * 4]
    assert [each["latency_ms"] for each in answer["variants"][1:]] == [None] * 5

    (samples,) = slow["latency_ms"]["samples"]
    assert (slow["load_ms"] >= 100, slow["first_run_ms"] >= 300, len(samples)) == (True, True, 5)
    assert 2 <= samples[0] < 200, "neither the first run nor the warm-up is among them"
    assert "min_cosine" in bent["error"]
    assert "dense ran on cpu, not fallen" in fallen["error"]
    assert "while it was timed, the model gave another y" in unfinished["error"]
    for words in ("killed by signal 11", "edgepipe.runner.harness job.json", "last words"):
        assert words in crashing["error"]
    assert "killed by signal 9 (Killed), most likely for lack of memory" in greedy["error"]
