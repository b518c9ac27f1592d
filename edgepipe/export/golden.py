"""What the exported code is told of the model, and the samples that `make test` checks it with."""

import shutil

import numpy as np
from PIL import Image

from edgepipe.data.images import read_image
from edgepipe.data.inputs import Input, read_inputs, shared_preprocess
from edgepipe.data.kinds import IMAGES
from edgepipe.data.preprocess import Preprocessor
from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import InputError
from edgepipe.manifest.preprocess import Preprocess
from edgepipe.runner.tensors import read_samples
from edgepipe.tasks.decoder import open_decoder, read_outputs, read_transforms

_PICTURE_SIZES = ((211, 158), (143, 197))


def settle_inputs(context: Context) -> Made:
    """Also draws the pictures that serve as golden samples."""
    inputs, notes = read_inputs(context), list[str]()
    images = _image_settings(context, [each for each in inputs if not each.value], notes)
    described = [
        {"name": each.name, "dtype": each.dtype.name, "shape": each.shape, "value": each.value}
        | {"image": images.get(each.name)}
        for each in inputs
    ]
    (folder := context.folder / "pictures").mkdir()
    for number in range(context.params["count"]):
        _picture(number).save(folder / f"{number}.png")
    return Made({OUT: folder}, {"inputs": described, "takes_images": bool(images), "kind": IMAGES, "notes": notes})


def _image_settings(context: Context, inputs: list[Input], notes: list[str]) -> dict[str, Json]:
    """None where they would be a guess."""
    if context.params["own_function"]:
        notes.append("preprocess.function is Python, so the project takes tensors; port that function to the app")
        return {}
    shared = shared_preprocess(context) if len(inputs) == 1 else None
    stated = {each.name: each.preprocess or shared for each in inputs}
    if not all(stated.values()) and (len(inputs) > 1 or context.values.get("kind", IMAGES) != IMAGES):
        return {}
    try:
        default = Preprocess().model_dump()
        return {each.name: Preprocessor(each, stated[each.name] or default).settled() for each in inputs}
    except InputError:
        if any(stated.values()):
            raise
        return {}


def _picture(number: int) -> Image.Image:
    """Patches of colour with a grain, in which a wrong filter or a swapped axis shows."""
    generator, (width, height) = np.random.default_rng(number), _PICTURE_SIZES[number % 2]
    patches = np.asarray(Image.fromarray(generator.integers(0, 256, (3, 4, 3), np.uint8)).resize((width, height)))
    return Image.fromarray((patches + generator.integers(-20, 21, (height, width, 3))).clip(0, 255).astype(np.uint8))


def settle_task(context: Context) -> Made:
    """Also decodes the golden outputs, as `predict` would."""
    decoder = open_decoder(context, "trusted", "outputs")
    task, notes = decoder.settled(), decoder.assumptions()
    pairs = zip(read_outputs(context), read_transforms(context), strict=True)
    answers = [] if task["name"] == "raw" else [decoder.answer(*each) for each in pairs]
    if task["name"] == "detection" and not any(each["detections"] for each in answers):
        notes.append("the golden samples have no object, so `make test` checks no box; give a photo with --sample")
    return Made(value={"task": task, "answers": answers, "notes": notes})


def write_golden(context: Context) -> Made:
    (folder := context.folder / "golden").mkdir()
    shutil.copyfile(context.path("samples"), folder / "inputs.bin")
    shutil.copyfile(context.path("outputs"), folder / "outputs.bin")
    answers = list(read_samples(context.path("outputs")))
    if spoilt := [name for answer in answers for name, array in answer.items() if np.isnan(array).any()]:
        raise InputError(f"{spoilt[0]} holds NaN for the golden samples; name inputs that suit the model with --sample")
    members = sorted(context.inputs["files"].files) if "files" in context.inputs else []
    for number, member in enumerate(members):
        picture = read_image(context.path("files", member))
        picture.info.clear()  # a photo may tell where it was taken
        picture.save(folder / f"{number}.png")
    return Made({OUT: folder}, {"samples": len(answers), "pictures": bool(members)})
