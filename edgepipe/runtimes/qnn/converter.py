"""QNN's compiler as a program, since it may crash: JOB.json. It writes model/ and beside/, or else lacking.txt."""

import json
import shutil
import sys
from pathlib import Path

import onnx
import onnxruntime
import onnxruntime_qnn

from edgepipe.runtimes.onnxruntime.adapter import NO_FALLBACK, use_qnn
from edgepipe.runtimes.qnn.operators import MACS


def _start(source: str, entries: dict[str, str], settings: dict[str, str]) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    use_qnn(options, settings)
    onnxruntime.InferenceSession(source, options)


def main(job_file: str) -> None:
    job, target = json.loads(Path(job_file).read_bytes()), Path("model/model.onnx").absolute()
    target.parent.mkdir()
    # What QNN turns down stays in this file as ordinary nodes, which is the only place that names them.
    entries = {"ep.context_enable": "1", "ep.context_embed_mode": "0", "ep.context_file_path": str(target)}
    _start(job["source"], entries, job["settings"])
    model = onnx.load(target if target.exists() else job["source"], load_external_data=False)
    if left := [node for node in model.graph.node if node.op_type != "EPContext"]:
        own = [node for node in left if not node.op_type.endswith("uantizeLinear")] or left
        Path("lacking.txt").write_text(
            "\n".join(f"{node.op_type} (node {node.name})" for node in own), encoding="utf-8"
        )
        return
    model.metadata_props.add(key=MACS, value=json.dumps(job["macs"]))
    onnx.save(model, target)
    writer = str(Path(onnxruntime_qnn.LIB_DIR_FULL_PATH, "libQnnIr.so"))
    for folder in ("dlc", "beside"):
        Path(folder).mkdir()
    dump = {"dump_qnn_ir_dlc": "1", "dump_qnn_ir_dlc_dir": "dlc", "qnn_ir_backend_path": writer}
    _start(job["source"], NO_FALLBACK, job["settings"] | dump)
    (dlc,) = Path("dlc").glob("*.dlc")
    shutil.move(dlc, "beside/model.dlc")


if __name__ == "__main__":
    main(sys.argv[1])
