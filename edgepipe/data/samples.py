"""The chosen files to one file of tensors. Only a few samples are in memory at a time."""

import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from edgepipe.data.inputs import Input, as_sample, read_inputs, shared_preprocess
from edgepipe.data.kinds import IMAGES, TRANSFORMS
from edgepipe.data.parallel import map_in_order
from edgepipe.data.selection import sample_name
from edgepipe.data.user_code import load_function
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.engine.tree import Tree
from edgepipe.errors import InputError
from edgepipe.runner.tensors import Sample, write_samples

_MAX_FAULTS = 10
_SPARE_BYTES = 100_000_000  # an array of the wrong shape is still read, so that the message can name that

Loader = Callable[[str], list[tuple[Sample, Json]]]
"""A file of the tree to its samples, each with what is known of how it was made."""


def make_samples(context: Context) -> Made:
    inputs = read_inputs(context)
    constants = {each.name: each.constant() for each in inputs if each.value}
    fed = [each for each in inputs if not each.value]
    notes: list[str] = []
    if "function" in context.inputs:
        load = _function_loader(context, fed)
    elif context.values["kind"] == IMAGES:
        load = _photo_loader(context, fed, notes)
    else:
        load = _tensor_loader(context, fed)
    members = sorted(context.inputs["files"].files)
    transforms: list[Json] = []
    faults: list[str] = []

    def attempt(member: str) -> list[tuple[Sample, Json]] | InputError:
        try:
            return load(member)
        except InputError as error:
            return error

    def samples() -> Iterator[Sample]:
        for done, (member, made) in enumerate(
            zip(members, map_in_order(attempt, members, context.cores), strict=True), 1
        ):
            if isinstance(made, InputError):
                faults.append(f"{sample_name(member)}: {made}")
                if len(faults) == _MAX_FAULTS:
                    return
                continue
            for sample, transform in made:
                transforms.append({"file": sample_name(member), **transform})
                yield {each.name: (constants | sample)[each.name] for each in inputs}
            context.progress(f"{done} of {len(members)} files")

    outputs = {OUT: context.folder / "samples.bin", TRANSFORMS: context.folder / "transforms.json"}
    count = write_samples(outputs[OUT], samples())
    if faults:
        raise InputError(
            "\n".join([*faults, "Fix or remove these files; leaving them out would change the result unseen."])
        )
    outputs[TRANSFORMS].write_text(json.dumps(transforms))
    return Made(outputs, {"count": count, "notes": notes})


def _photo_loader(context: Context, inputs: list[Input], notes: list[str]) -> Loader:
    from edgepipe.data.geometry import View, seeded_crop
    from edgepipe.data.images import read_image
    from edgepipe.data.preprocess import Preprocessor

    if len(inputs) > 1 and (bare := [each.name for each in inputs if not each.preprocess]):
        raise InputError(
            f"the model has several inputs; under model.inputs, give {', '.join(bare)} a `preprocess` or a `value`"
        )
    preprocessors = {each.name: Preprocessor(each, each.preprocess or shared_preprocess(context)) for each in inputs}
    notes += [preprocessor.summary() for preprocessor in preprocessors.values()]

    def load(member: str) -> list[tuple[Sample, Json]]:
        photo = read_image(context.path("files", member))
        digest = context.inputs["files"].files[member].digest
        made = []
        for crop in range(context.params["crops"]):
            view = seeded_crop(photo, f"{digest} {crop}") if crop else View(photo)
            results = {name: preprocess(view) for name, preprocess in preprocessors.items()}
            places = {name: place for name, (_, place) in results.items()}
            transform = {
                "width": photo.width,
                "height": photo.height,
                **next(iter(places.values()), {}),
                "inputs": places,
            }
            made.append(({name: tensor for name, (tensor, _) in results.items()}, transform))
        return made

    return load


def _tensor_loader(context: Context, inputs: list[Input]) -> Loader:
    return lambda member: [(read_tensors(context.path("files", member), inputs), {})]


def read_tensors(path: Path, inputs: list[Input]) -> Sample:
    size = path.stat().st_size
    try:
        with open(path, "rb") as file:
            if file.read(2) == b"PK":
                size = sum(each.file_size for each in zipfile.ZipFile(file).infolist())
            if size > _SPARE_BYTES + sum(8 * math.prod(each.shape) for each in inputs):
                raise InputError(
                    f"it holds {size / 1e6:,.0f} MB, far more than the model takes; save one sample a file"
                )
            file.seek(0)
            return as_sample(np.load(file, allow_pickle=False), inputs)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):  # a header may promise any size
        raise InputError("it is damaged, or holds objects; write it with numpy.save or numpy.savez") from None


def _function_loader(context: Context, inputs: list[Input]) -> Loader:
    function = load_function(context, "function", context.params["function"])

    def load(member: str) -> list[tuple[Sample, Json]]:
        copy: Path = Tree(member, {member: context.inputs["files"].files[member]}).copy_to(
            context.folder / "data", context.locate
        )
        try:
            # Copies, since the function may hand back one buffer again and again.
            return [({name: array.copy() for name, array in as_sample(function(str(copy)), inputs).items()}, {})]
        finally:
            copy.unlink(missing_ok=True)

    return load
