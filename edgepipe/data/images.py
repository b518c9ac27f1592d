"""Decodes any photo to upright 8-bit RGB."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgepipe.errors import InputError

# Pillow knows others, but some of those run external programs.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "AVIF", "GIF", "TIFF", "PPM")

# Pillow warns from half of its limit on, which cameras reach.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_image(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=_FORMATS) as opened:
            return _to_rgb(ImageOps.exif_transpose(opened))
    except Image.DecompressionBombError:
        raise InputError(f"more than {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels; scale it down") from None
    except UnidentifiedImageError:
        with open(path, "rb") as file:
            head = file.read(40)
        what = "a Git LFS pointer; run `git lfs pull`" if b"git-lfs" in head else "not an image" if head else "empty"
        raise InputError(f"the file is {what}") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"the image is damaged: {error}") from None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 65535:
            raise InputError("its pixels have no fixed range; save it with 8 or 16 bits, or use `preprocess.function`")
        image = Image.fromarray(np.rint(values / 257).astype(np.uint8))  # `convert` would clip at 255
    if image.has_transparency_data:
        # On white, as a viewer shows it. Dropping the alpha would uncover hidden colours.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
