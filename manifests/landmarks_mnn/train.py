"""MODEL SEEN UNSEEN LABELS. Draws faces with WFLW's 98 points, and fits a last layer to them over seeded filters."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from PIL import Image, ImageDraw

SIDE, PHOTO = 96, (144, 160)
NETWORK = """<ir_version: 8, opset_import: ["" : 17]>
faces (float[1,3,96,96] image) => (float[1,196] points) {
    a = Conv<strides=[4,4]>(image, w1, b1)
    b = Relu(a)
    c = Conv<strides=[2,2]>(b, w2, b2)
    d = Relu(c)
    e = Flatten(d)
    points = Gemm(e, w3, b3)
}"""
random = np.random.default_rng(0)


def arc(x: float, y: float, width: float, height: float, degrees: Any) -> Any:
    return np.stack([x + width * np.cos(np.radians(degrees)), y + height * np.sin(np.radians(degrees))], 1)


def face() -> tuple[Image.Image, Any]:
    eyes, mouth, smile = random.uniform([0.36, 0.02, 0.26], [0.46, 0.12, 0.4])
    brow = np.concatenate([np.linspace(180, 360, 5), np.linspace(36, 144, 4)])
    parts = {
        "jaw": arc(0, -0.1, 0.9, 1.1, np.linspace(180, 0, 33)),
        "left brow": arc(-eyes, -0.45, 0.22, 0.04, brow),
        "right brow": arc(eyes, -0.45, 0.22, 0.04, brow),
        "bridge": np.linspace([0, -0.2], [0, 0.17], 4),
        "nostrils": arc(0, 0.2, 0.16, 0.08, np.linspace(180, 0, 5)),
        "left eye": arc(-eyes, -0.2, 0.19, 0.1, np.arange(180, 540, 45)),
        "right eye": arc(eyes, -0.2, 0.19, 0.1, np.arange(180, 540, 45)),
        "lips": arc(0, 0.58, smile, mouth + 0.08, np.arange(180, 540, 30)),
        "mouth": arc(0, 0.58, smile - 0.08, mouth, np.arange(180, 540, 45)),
        "pupils": np.array([[-eyes, -0.2], [eyes, -0.2]]),
    }
    angle, size, centre = random.uniform(-0.3, 0.3), random.uniform(46, 58), random.uniform([64, 68], [80, 84])
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) * size

    def placed(points: Any) -> Any:
        return points @ turn + centre

    photo = Image.new("RGB", PHOTO, tuple(random.integers([40, 70, 110], [90, 130, 180]).tolist()))
    skin = tuple((np.array([235, 190, 150]) * random.uniform(0.7, 1)).astype(int).tolist())
    shapes = [(np.concatenate([parts["jaw"], arc(0, -0.1, 0.9, 0.9, np.linspace(360, 180, 20))]), skin)]
    shapes += [(parts[f"{side} brow"], (60, 40, 20)) for side in ("left", "right")]
    shapes += [(parts[f"{side} eye"], (255, 255, 255)) for side in ("left", "right")]
    shapes += [(arc(x, y, 0.07, 0.07, np.arange(0, 360, 30)), (20, 20, 20)) for x, y in parts["pupils"]]
    shapes += [(np.concatenate([parts["bridge"][:1], parts["nostrils"]]), (150, 100, 80))]
    shapes += [(parts["lips"], (190, 60, 70)), (parts["mouth"], (50, 10, 10))]
    for outline, colour in shapes:
        ImageDraw.Draw(photo).polygon(placed(outline).ravel().tolist(), colour)
    return photo, placed(np.concatenate(list(parts.values())))


def convolved(maps: Any, weights: Any, bias: Any) -> Any:
    """With a stride of the filter's side, and a ReLU."""
    channels, side, step = len(maps), maps.shape[1], weights.shape[2]
    patches = maps.reshape(channels, side // step, step, side // step, step)
    return np.maximum(np.tensordot(weights, patches, ([1, 2, 3], [0, 2, 4])) + bias[:, None, None], 0)


def main(model: str, seen: str, unseen: str, labels: str) -> None:
    weights = {
        "w1": random.standard_normal((16, 3, 4, 4)) / 7,
        "b1": random.standard_normal(16) / 2,
        "w2": random.standard_normal((16, 16, 2, 2)) / 6,
        "b2": random.standard_normal(16) / 2,
    }
    features, targets, rows = [], [], ["file," + ",".join(f"x{point},y{point}" for point in range(98))]
    for number in range(1200):
        photo, points = face()
        if number < 40:
            photo.save(Path(unseen, f"{number}.png"))
            rows.append(f"{number}.png," + ",".join(f"{value:.2f}" for value in points.ravel()))
            continue
        if number < 100:
            photo.save(Path(seen, f"{number}.png"))
        pixels = (np.asarray(photo.resize((SIDE, SIDE), Image.Resampling.BILINEAR)).transpose(2, 0, 1) - 123.0) / 58
        features.append(
            convolved(convolved(pixels, weights["w1"], weights["b1"]), weights["w2"], weights["b2"]).ravel()
        )
        targets.append((points / PHOTO).ravel())
    feature_mean, target_mean = np.mean(features, 0), np.mean(targets, 0)
    centred = np.array(features) - feature_mean
    weights["w3"] = centred.T @ np.linalg.solve(centred @ centred.T + 30 * np.eye(len(centred)), targets - target_mean)
    weights["b3"] = target_mean - feature_mean @ weights["w3"]
    network = onnx.parser.parse_model(NETWORK)
    for name, values in weights.items():
        network.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    onnx.save(network, model)
    Path(labels).write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
