"""Draws answers on a photo."""

import colorsys
import math
import unicodedata

from PIL import Image, ImageDraw, ImageFont

from edgepipe.engine.task import Json

_LEAST_SIDE = 480
_GOLDEN = 0.618034  # steps of it keep hues apart, however many there are
_FEW_POINTS = 25


class Canvas:
    """Takes the photo's coordinates. A small photo is enlarged by a whole factor, so that there is room to write."""

    def __init__(self, photo: Image.Image) -> None:
        self._zoom = math.ceil(_LEAST_SIDE / max(photo.size))
        self.image = photo.resize((photo.width * self._zoom, photo.height * self._zoom), Image.Resampling.BICUBIC)
        self._draw, self._unit = ImageDraw.Draw(self.image), round(max(self.image.size) / 320)
        self._font, self._line = ImageFont.load_default(8 * self._unit), 10 * self._unit

    def caption(self, classes: list[Json]) -> None:
        for row, each in enumerate(classes):
            self._tag(each, 0, row * self._line, _colour(0) if row == 0 else "white")

    def points(self, points: list[list[float]]) -> None:
        radius = self._unit * (2.5 if len(points) <= _FEW_POINTS else 1.25)
        for x, y in points:
            if 0 <= x * self._zoom <= self.image.width and 0 <= y * self._zoom <= self.image.height:
                self._draw.circle((x * self._zoom, y * self._zoom), radius, _colour(0), "black")

    def boxes(self, detections: list[Json]) -> None:
        for each in reversed(detections):  # the best on top
            box, colour = [value * self._zoom for value in each["box"]], _colour(each["index"])
            self._draw.rectangle(box, outline=colour, width=self._unit)
            self._tag(each, box[0], max(0, box[1] - self._line), colour)

    def _tag(self, found: Json, left: float, top: float, colour: str) -> None:
        # Pillow's own font has little beyond ASCII.
        letters = unicodedata.normalize("NFKD", (found["name"] or "").partition(",")[0])
        name = "".join(each for each in letters if not unicodedata.combining(each))
        text = f"{name if name and name.isascii() else 'class ' + str(found['index'])}: {found['score']:.2f}"
        width = self._draw.textlength(text, self._font) + 2 * self._unit
        left = max(0, min(left, self.image.width - width))
        self._draw.rectangle((left, top, left + width, top + self._line), colour)
        self._draw.text((left + self._unit, top), text, "black", self._font)


def _colour(index: int) -> str:
    return "#" + bytes(round(255 * each) for each in colorsys.hsv_to_rgb((1 / 3 + index * _GOLDEN) % 1, 0.65, 1)).hex()
