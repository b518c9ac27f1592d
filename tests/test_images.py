from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgepipe.data.geometry import View, seeded_crop
from edgepipe.data.images import read_image
from edgepipe.data.inputs import Input
from edgepipe.data.preprocess import Preprocessor
from edgepipe.data.selection import ALL, select
from edgepipe.engine.task import OUT
from edgepipe.engine.tree import Blob, Tree
from edgepipe.errors import InputError
from edgepipe.manifest.preprocess import Preprocess

RAMP = np.arange(4 * 6 * 3, dtype=np.uint8).reshape(4, 6, 3)


def preprocessor(shape, dtype="float32", layout=None, **settings):
    target = Input("x", shape, np.dtype(dtype), layout, None, None, None)
    return Preprocessor(target, Preprocess.model_validate(settings).model_dump())


def tensor(pixels, shape, **settings):
    return preprocessor(shape, **settings)(View(Image.fromarray(pixels)))[0]


def palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 200, 30])
    return image


@pytest.mark.parametrize(
    ("image", "kind", "colour"),
    [
        (Image.new("L", (4, 4), 77), "PNG", (77, 77, 77)),
        (Image.new("1", (4, 4), 1), "PNG", (255, 255, 255)),
        (palette(), "PNG", (10, 200, 30)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (4, 4), (0, 128)), "PNG", (127, 127, 127)),
        (Image.new("I;16", (4, 4), 257 * 100), "PNG", (100, 100, 100)),
        (Image.new("I;16", (4, 4), 1000), "TIFF", (4, 4, 4)),
    ],
)
def test_every_kind_of_pixel_becomes_the_colour_that_a_viewer_shows(tmp_path, image, kind, colour):
    image.save(tmp_path / "misnamed.jpg", kind)
    assert read_image(tmp_path / "misnamed.jpg").getpixel((1, 1)) == pytest.approx(colour, abs=1)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(RAMP).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), np.rot90(RAMP, -1))


def test_layout_colour_mean_and_std():
    np.testing.assert_array_equal(tensor(RAMP, (1, 4, 6, 3), dtype="uint8")[0], RAMP)
    got = tensor(RAMP, (1, 3, 4, 6), color="bgr", mean=[1, 2, 3], std=[2, 4, 8])
    np.testing.assert_array_equal(got[0], ((RAMP[..., ::-1] - np.array([1, 2, 3])) / [2, 4, 8]).transpose(2, 0, 1))
    red = np.full((4, 6, 3), (255, 0, 0), np.uint8)
    np.testing.assert_array_equal(tensor(red, (1, 1, 4, 6)), np.full((1, 1, 4, 6), 76))


def test_short_side_keeps_the_middle_and_letterbox_pads_it():
    np.testing.assert_array_equal(tensor(RAMP, (1, 4, 4, 3), resize="short_side")[0], RAMP[:, 1:5])
    np.testing.assert_array_equal(
        tensor(RAMP, (1, 2, 2, 3), resize={"mode": "short_side", "size": 4}, crop=2)[0], RAMP[1:3, 2:4]
    )
    boxed = tensor(RAMP, (1, 6, 6, 3), resize={"mode": "letterbox", "pad": 200})[0]
    np.testing.assert_array_equal(boxed, np.pad(RAMP, ((1, 1), (0, 0), (0, 0)), constant_values=200))


@given(
    st.sampled_from(["stretch", "short_side", "letterbox"]),
    st.tuples(st.integers(100, 250), st.integers(100, 250)),
    st.none() | st.text("abc", max_size=3),
)
def test_the_transform_says_where_each_pixel_came_from(mode, size, crop_seed):
    x, y = np.meshgrid(*map(np.arange, size))
    photo = Image.fromarray(np.dstack([x, y, x * 0]).astype(np.uint8))
    view = View(photo) if crop_seed is None else seeded_crop(photo, crop_seed)
    values, place = preprocessor((1, 40, 50, 3), resize=mode)(view)
    for point in ((22, 18), (28, 22)):
        source = (np.add(point, 0.5) - place["offset"]) / place["scale"] - 0.5
        assert values[0, point[1], point[0], :2] == pytest.approx(source, abs=1)


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((1, 3, 8, 3), {}, "first or last"),
        ((1, 16), {}, "not an image"),
        ((1, 3, 8, 8), {"layout": "nhwc"}, "not an nhwc image"),
        ((1, 3, 8, 8), {"crop": 6}, "the model takes 8 by 8"),
        ((1, 3, 8, 8), {"resize": {"size": 10}}, "add `crop`"),
        ((1, 3, 8, 8), {"color": "gray"}, "does not give 3 channels"),
        ((1, 3, 8, 8), {"dtype": "uint8", "std": 255}, "cannot hold"),
    ],
)
def test_settings_that_do_not_fit_the_model_are_refused(shape, settings, message):
    with pytest.raises(InputError, match=message):
        preprocessor(shape, **settings)


@pytest.mark.parametrize("settings", [{"mean": 0.485}, {"mean": 127.5, "std": 0.0078}, {"mean": [123, 0.456, 103]}])
def test_a_mean_or_std_in_another_tools_units_is_refused(settings):
    with pytest.raises(ValueError, match="pixels of 0 to 255"):
        Preprocess.model_validate(settings)


def test_the_photos_that_a_count_chooses_depend_on_neither_their_order_nor_their_names():
    def chosen(names):
        files = {f"photos/{name}.jpg": Blob(f"digest {number}", 1) for name, number in names}
        params = {"section": "calibration", "part": ALL, "count": 2, "crops": 1, "own_function": False}
        picked = select(SimpleNamespace(params=params, inputs={"0": Tree("photos", files)})).outputs[OUT]
        return {blob.digest for blob in picked.files.values()}

    assert chosen(zip("abcd", (1, 2, 3, 4), strict=True)) == {"digest 1", "digest 2"}
    assert chosen(zip("adcb", (4, 1, 2, 3), strict=True)) == {"digest 1", "digest 2"}
