"""A model's inputs, joined with what the manifest says of them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgepipe.engine.context import Context
from edgepipe.engine.task import Json
from edgepipe.errors import InputError
from edgepipe.runner.tensors import Array, Sample

MAX_VALUES = 500_000_000


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    layout: str | None
    range: list[float] | None
    value: list[float] | None
    preprocess: Json

    def constant(self) -> Array:
        assert self.value
        if len(self.value) not in (1, math.prod(self.shape)):
            raise InputError(
                f"model.inputs.{self.name}.value: give one number, or {math.prod(self.shape)} for {list(self.shape)}"
            )
        try:
            return self.conform(np.resize(np.array(self.value), self.shape))
        except InputError as error:
            raise InputError(f"model.inputs.{self.name}.value: {error}") from None

    def conform(self, given: Any) -> Array:
        """In this input's type and shape. The batch axis may be left out; nothing is ever reordered or rounded."""
        array = np.asarray(given)
        if array.dtype.kind not in "biuf":
            raise InputError(f'expected numbers for "{self.name}", not {array.dtype}')
        if array.shape not in (self.shape, self.shape[1:], (1, *self.shape[1:])):
            hint = "; transpose it" if sorted(array.squeeze().shape) == sorted(n for n in self.shape if n != 1) else ""
            raise InputError(f'its shape is {list(array.shape)}, but "{self.name}" takes {list(self.shape)}{hint}')
        with np.errstate(all="ignore"):
            converted = array.astype(self.dtype)
        if not np.isfinite(converted).all():
            raise InputError(f'"{self.name}" holds NaN or infinity')
        if self.dtype.kind != "f" and not np.array_equal(converted, array):
            raise InputError(f'"{self.name}" is {self.dtype}, which cannot hold these {array.dtype} values')
        return np.broadcast_to(converted, self.shape) if self.shape else converted.reshape(())


def read_inputs(context: Context) -> list[Input]:
    inputs = []
    for tensor in context.values["inputs"]:
        if math.prod(tensor["shape"]) > MAX_VALUES:
            raise InputError(
                f'input "{tensor["name"]}" {tensor["shape"]}: an input may hold {MAX_VALUES:,} values; '
                "state a smaller shape under model.inputs"
            )
        stated = context.params["inputs"].get(tensor["name"], {})
        inputs.append(
            Input(
                name=tensor["name"],
                shape=tuple(tensor["shape"]),
                dtype=np.dtype(tensor["dtype"]),
                layout=(stated.get("layout") or "").lower() or None,
                range=stated.get("range"),
                value=stated.get("value"),
                preprocess=stated.get("preprocess"),
            )
        )
    return inputs


def shared_preprocess(context: Context) -> Json:
    """The manifest's or, where it has none, the model's own."""
    return context.values.get("source", {}).get("preprocess") or context.params["preprocess"]


def as_sample(given: Any, inputs: list[Input]) -> Sample:
    """Arrays by input name, or one bare array for the one input, as a sample of the inputs that have no fixed value."""
    names = [each.name for each in inputs]
    if not hasattr(given, "keys"):
        if len(inputs) != 1:
            raise InputError(f"the model takes {', '.join(names)}; give arrays by those names, as an .npz file does")
        given = {names[0]: given}
    if absent := [name for name in names if name not in given]:
        raise InputError(
            f"it lacks {', '.join(absent)}, and holds {', '.join(map(str, given)) or 'nothing'}; "
            "name each array after its input, or give that input a `value` under model.inputs"
        )
    return {each.name: each.conform(given[each.name]) for each in inputs}
