"""WINES MODEL SEEN UNSEEN LABELS. Fits a last layer over seeded features of a wine's chemistry and colour."""

import sys
from pathlib import Path

import numpy as np
import onnx

NETWORK = """<ir_version: 8, opset_import: ["" : 17]>
wine (float[1,9] chemistry, float[1,3] colour) => (float[1,1] alcohol) {
    both = Concat<axis=1>(chemistry, colour)
    a = Gemm(both, w1, b1)
    b = Relu(a)
    c = MatMul(b, w2)
    alcohol = Add(c, mean)
}"""


def main(wines: str, model: str, seen: str, unseen: str, labels: str) -> None:
    table = np.loadtxt(wines, delimiter=",", skiprows=1)
    alcohol, measured = table[:, 0], table[:, [1, 2, 3, 4, 5, 6, 7, 8, 12, 9, 10, 11]]
    is_seen = np.arange(len(table)) % 4 > 0
    measured = ((measured - measured[is_seen].mean(0)) / measured[is_seen].std(0)).astype(np.float32)
    random = np.random.default_rng(0)
    weights = {"w1": random.standard_normal((12, 64)) / 4, "b1": random.uniform(0, 1, 64)}
    features = np.maximum(measured[is_seen] @ weights["w1"] + weights["b1"], 0)
    centred, mean = features - features.mean(0), alcohol[is_seen].mean()
    weights["w2"] = np.linalg.solve(centred.T @ centred + 30 * np.eye(64), centred.T @ (alcohol[is_seen, None] - mean))
    weights["mean"] = mean - features.mean(0) @ weights["w2"]
    network = onnx.parser.parse_model(NETWORK)
    for name, values in weights.items():
        network.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    onnx.save(network, model)
    for number, row in enumerate(measured):
        np.savez(Path(seen if is_seen[number] else unseen, f"{number}.npz"), chemistry=row[:9], colour=row[9:])
    Path(labels).write_text("".join(f"{number}.npz,{value}\n" for number, value in enumerate(alcohol)))


if __name__ == "__main__":
    main(*sys.argv[1:])
