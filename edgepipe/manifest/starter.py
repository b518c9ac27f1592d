"""First manifests: one for the user's model, or a copy of an example."""

import json
import os
import re
from importlib import resources
from pathlib import Path

from edgepipe.engine.task import Json
from edgepipe.errors import InputError, unknown
from edgepipe.manifest.fields import name_from

_GUESSED_SIDE, _GUESSED_LENGTH = 224, 128


def example_files(name: str) -> dict[str, bytes]:
    root = resources.files("edgepipe.examples")
    names = sorted(file.name.removesuffix(".yaml") for file in root.iterdir() if file.name.endswith(".yaml"))
    if name not in names:
        raise InputError(unknown("example", name, names))
    paths = [f"{name}.yaml"]
    for manifest in (path for path in paths if path.endswith(".yaml")):  # grows with what each one names
        named = re.findall(r": ([\w/]+\.(?:yaml|py|prototxt))\b", root.joinpath(manifest).read_text(encoding="utf-8"))
        paths += [path for path in named if path not in paths and root.joinpath(path).is_file()]
    return {path: root.joinpath(path).read_bytes() for path in paths}


def starter_files(
    model: str,
    weights: str | None,
    shapes: Json,
    description: Json,
    calibration: str | None,
    folder: Path,
) -> dict[str, bytes]:
    import jinja2

    inputs = [
        each | _fill_in(shapes.get(each["name"]) or each["shape"]) | {"stated": each["name"] in shapes}
        for each in description["inputs"]
    ]
    name = name_from(Path(description["file"]).stem)
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters["yaml"] = _scalar
    template = environment.from_string((resources.files("edgepipe.templates") / "manifest.yaml.j2").read_text())
    text = template.render(
        source=_from(folder, model),
        weights=weights and _from(folder, weights),
        is_caffe=description["format"] == "caffe",
        own_runtime=description.get("runtimes", [None])[-1],
        calibration=calibration and _from(folder, calibration),
        inputs=inputs,
        outputs=description["outputs"],
        has_own_preprocess=bool(description["preprocess"]),
        takes_photos=len(inputs) == 1 and _is_image(inputs[0]["shape"]),
    )
    return {f"{name}.yaml": text.encode()}


def write_new(folder: Path, files: dict[str, bytes]) -> list[Path]:
    """Never overwrites."""
    paths = {folder / name: content for name, content in files.items()}
    if taken := [path for path, content in paths.items() if path.exists() and path.read_bytes() != content]:
        raise InputError(f"{taken[0]} exists already; move it away, or choose another folder with --out")
    for path, content in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return list(paths)


def _from(folder: Path, source: str) -> str:
    return source if "://" in source else os.path.relpath(os.path.expanduser(source), folder.resolve())


def _scalar(value: str) -> str:
    plain = re.fullmatch(r"[\w./][\w./+-]*", value) and value.lower() != "null"
    return value if plain else json.dumps(value.replace("${", "$${"), ensure_ascii=False)


def _is_image(shape: list[int | str] | None) -> bool:
    return shape is not None and len(shape) == 4 and not {1, 3}.isdisjoint((shape[1], shape[3]))


def _fill_in(shape: list[int | str] | None) -> Json:
    """An open first axis is the batch. Any other takes a guess, which the manifest marks."""
    guess = _GUESSED_SIDE if shape is None or len(shape) == 4 else _GUESSED_LENGTH
    dims: list[int | str] = [1, 3, "?", "?"] if shape is None else shape
    if len(dims) == 4 and not _is_image(dims) and isinstance(dims[1], str) and isinstance(dims[3], str):
        dims = [dims[0], 3, *dims[2:]]
    fixed = [dim if isinstance(dim, int) else guess if axis else 1 for axis, dim in enumerate(dims)]
    return {"fixed": fixed, "guessed": any(isinstance(dim, str) for dim in dims[1:])}
