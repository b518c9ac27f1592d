"""The task that turns a variant's outputs into answers, and draws them."""

import json

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError, TaskError
from edgepipe.tasks.decoder import open_decoder, read_outputs, read_transforms


def decode(context: Context) -> Made:
    """Given the `files`, it also writes a picture of each, as an output named by its number."""
    decoder, answers = open_decoder(context, "outputs"), []
    made = {OUT: context.folder / "answers.json"}
    members = sorted(context.inputs["files"].files) if "files" in context.inputs else None
    pairs = zip(read_outputs(context), read_transforms(context), strict=True)
    for number, (sample, transform) in enumerate(pairs):
        try:
            answer = decoder.answer(sample, transform)
        except TaskError as error:
            raise TaskError(f"for {transform['file']}, {error}") from None
        answers.append(answer | {key: transform.get(key) for key in ("width", "height")})
        if members:
            from edgepipe.data.images import read_image
            from edgepipe.tasks.drawing import Canvas

            if "width" not in transform:
                raise InputError("--draw needs photos and the built-in preprocessing; leave it out")
            canvas = Canvas(read_image(context.path("files", members[number])))
            decoder.draw(canvas, answer)
            made[str(number)] = context.folder / f"{number}.png"
            canvas.image.save(made[str(number)], compress_level=1)
    made[OUT].write_text(json.dumps(answers))
    return Made(made, {"notes": decoder.assumptions()})
