"""Resizing and cropping, with a record of where each pixel went."""

import random
from dataclasses import dataclass
from typing import Self

from PIL import Image

from edgepipe.engine.task import Json

_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "area": Image.Resampling.BOX,
    "lanczos": Image.Resampling.LANCZOS,
}
_MAX_SCALED_PIXELS = 1 << 26

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class View:
    """An image in which the photo's point (x, y) lies at (x * scale[0] + offset[0], y * scale[1] + offset[1])."""

    image: Image.Image
    scale: tuple[float, float] = (1, 1)
    offset: tuple[float, float] = (0, 0)

    def _moved(
        self, image: Image.Image, scale: tuple[float, float] = (1, 1), shift: tuple[float, float] = (0, 0)
    ) -> Self:
        (scale_x, scale_y), (x, y) = self.scale, self.offset
        return type(self)(
            image, (scale_x * scale[0], scale_y * scale[1]), (x * scale[0] + shift[0], y * scale[1] + shift[1])
        )

    def resized(self, size: Size, interpolation: str) -> Self:
        width, height = self.image.size
        return self._moved(self.image.resize(size, _FILTERS[interpolation]), (size[0] / width, size[1] / height))

    def cropped(self, left: int, top: int, size: Size) -> Self:
        return self._moved(self.image.crop((left, top, left + size[0], top + size[1])), shift=(-left, -top))

    def center_cropped(self, size: Size) -> Self:
        return self.cropped(round((self.image.width - size[0]) / 2), round((self.image.height - size[1]) / 2), size)

    def padded(self, size: Size, grey: int) -> Self:
        corner = ((size[0] - self.image.width) // 2, (size[1] - self.image.height) // 2)
        canvas = Image.new("RGB", size, (grey, grey, grey))
        canvas.paste(self.image, corner)
        return self._moved(canvas, shift=corner)

    def mirrored(self) -> Self:
        return self._moved(self.image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), (-1, 1), (self.image.width, 0))


def seeded_crop(photo: Image.Image, seed: str) -> View:
    """A square of 60% to 100% of the short side, mirrored half of the time."""
    draw = random.Random(seed).random  # the one method whose sequence Python promises to keep
    side = max(1, round(min(photo.size) * (0.6 + 0.4 * draw())))
    view = View(photo).cropped(
        round((photo.width - side) * draw()), round((photo.height - side) * draw()), (side, side)
    )
    return view.mirrored() if draw() < 0.5 else view


def fit(view: View, resize: Json, resized_to: Size, final: Size) -> View:
    """Bring a view to the model's size. For short_side, both sides of `resized_to` are that side."""
    width, height = view.image.size
    interpolation = resize["interpolation"]
    if resize["mode"] == "short_side":
        side, short = resized_to[0], min(width, height)
        if max(width, height) > 8 * short and side * side * max(width, height) / short > _MAX_SCALED_PIXELS:
            # A sliver would scale up to gigabytes, of which only the middle is used.
            return fit(view.center_cropped((min(width, 8 * short), min(height, 8 * short))), resize, resized_to, final)
        view = view.resized((side * width // short, side * height // short), interpolation)
    elif resize["mode"] == "letterbox":
        ratio = min(resized_to[0] / width, resized_to[1] / height)
        inner = (max(1, round(width * ratio)), max(1, round(height * ratio)))
        view = view.resized(inner, interpolation).padded(resized_to, resize["pad"])
    else:
        view = view.resized(resized_to, interpolation)
    return view.center_cropped(final)
