"""The one preprocessing: a photo to the tensor of one input."""

import numpy as np

from edgepipe.data.geometry import Size, View, fit
from edgepipe.data.inputs import Input
from edgepipe.engine.task import Json
from edgepipe.errors import InputError
from edgepipe.runner.tensors import Array


def _size(stated: list[int]) -> Size:
    return stated[-1], stated[0]


def value_range(spec: Json) -> tuple[float, float]:
    mean, std = np.array(spec["mean"]), np.array(spec["std"])
    return float(((0 - mean) / std).min()), float(((255 - mean) / std).max())


class Preprocessor:
    """Checks its settings against the model when it is made, before any photo is read."""

    def __init__(self, target: Input, spec: Json) -> None:
        self._target, self._spec = target, spec
        self._channels_last = self._find_layout()
        self._channels = target.shape[-1 if self._channels_last else -3]
        height, width = target.shape[-3:-1] if self._channels_last else target.shape[-2:]
        self._final = (height, width) if spec["transpose"] else (width, height)
        self._color = spec["color"] or ("gray" if self._channels == 1 else "rgb")
        resize = spec["resize"]
        default = (max(self._final),) * 2 if resize["mode"] == "short_side" else self._final
        self._resized_to = _size(resize["size"]) if resize["size"] else default
        self._mean, self._std = np.array(spec["mean"], np.float32), np.array(spec["std"], np.float32)
        self._check()

    def __call__(self, view: View) -> tuple[Array, Json]:
        """The tensor, and where the photo's pixels are in it."""
        view = fit(view, self._spec["resize"], self._resized_to, self._final)
        pixels = np.atleast_3d(np.asarray(view.image.convert("L") if self._color == "gray" else view.image, np.float32))
        if self._color == "bgr":
            pixels = pixels[..., ::-1]
        values = (pixels - self._mean) / self._std
        if self._spec["transpose"]:
            values = values.swapaxes(0, 1)
        if not self._channels_last:
            values = values.transpose(2, 0, 1)
        tensor = np.broadcast_to(values, self._target.shape).astype(self._target.dtype, order="C")
        return tensor, {"size": self._final, "scale": view.scale, "offset": view.offset}

    def settled(self) -> Json:
        """Its settings, with nothing left to a default. Sizes are width, height, before any transposing."""
        sizes = {"resized_to": self._resized_to, "final": self._final, "channels_last": self._channels_last}
        each = {key: np.broadcast_to(self._spec[key], self._channels).tolist() for key in ("mean", "std")}
        return self._spec["resize"] | sizes | each | {"color": self._color, "transpose": self._spec["transpose"]}

    def summary(self) -> str:
        low, high = value_range(self._spec)
        size = "x".join(map(str, self._final))
        return f"{self._target.name}: {size} {self._color}, values from {low:.4g} to {high:.4g}"

    def _fault(self, message: str) -> InputError:
        return InputError(f'input "{self._target.name}" {list(self._target.shape)}: {message}')

    def _find_layout(self) -> bool:
        shape, layout = self._target.shape, self._target.layout
        first, last = (len(shape) >= 3 and shape[axis] in (1, 3) for axis in (-3, -1))
        if layout:
            first, last = first and layout == "nchw", last and layout == "nhwc"
        if first and last:
            raise self._fault("its channels could come first or last; set `layout: nchw` or `nhwc` under model.inputs")
        if not (first or last):
            raise self._fault(
                f"this is not {'an ' + layout if layout else 'an'} image of 1 or 3 channels; "
                "give it a `value` under model.inputs, use .npy tensors, or set `preprocess.function`"
            )
        return last

    def _check(self) -> None:
        width, height = self._final
        wanted = f"the model takes {height} by {width} (height, width)"
        if (self._color == "gray") != (self._channels == 1):
            raise self._fault(f"color: {self._color} does not give {self._channels} channels")
        if max(self._mean.size, self._std.size) > self._channels:
            raise self._fault("one channel takes one mean and one std")
        if self._spec["crop"] and _size(self._spec["crop"]) != self._final:
            raise self._fault(f"crop is {self._spec['crop']}, but {wanted}")
        cropped = self._spec["crop"] or self._spec["resize"]["mode"] == "short_side"
        if self._resized_to != self._final and not cropped:
            raise self._fault(f"resize.size is {self._spec['resize']['size']}, but {wanted}; remove it, or add `crop`")
        if self._resized_to[0] < width or self._resized_to[1] < height:
            raise self._fault(f"resize.size is smaller than the crop; {wanted}")
        dtype, (low, high) = self._target.dtype, value_range(self._spec)
        whole = (self._std == 1).all() and (self._mean % 1 == 0).all()
        if dtype.kind != "f" and not (
            whole and dtype.kind in "iu" and np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max
        ):
            raise self._fault(
                f"it is {dtype}, which cannot hold values from {low:.4g} to {high:.4g}; change mean and std"
            )
