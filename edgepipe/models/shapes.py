"""Fixes the shapes that a model leaves open."""

import onnx

from edgepipe.errors import InputError, unknown
from edgepipe.models.graph import dims_of


def fix_shapes(graph: onnx.GraphProto, stated: dict[str, list[int] | None]) -> None:
    """`stated` has each input that the manifest names. An open first axis is the batch, and becomes 1."""
    inputs = {value.name: value for value in graph.input}
    sizes: dict[str, int] = {}  # an axis that is named in one input has the same size in the others
    for name, shape in stated.items():
        if shape and name in inputs and (dims := dims_of(inputs[name])) is not None:
            if len(dims) != len(shape) or any(
                isinstance(dim, int) and dim != size for dim, size in zip(dims, shape, strict=True)
            ):
                raise InputError(
                    f"model.inputs.{name}.shape is {shape}, but the model fixes it as {show(dims)}; "
                    "export the model again with the size that you want"
                )
            sizes |= {dim: size for dim, size in zip(dims, shape, strict=True) if isinstance(dim, str) and dim != "?"}
    faults = []
    for name, value in inputs.items():
        dims = dims_of(value)
        known = None if dims is None else [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in dims]
        if shape := stated.get(name):
            known = [*shape]
        if known and isinstance(known[0], str):
            known = [1, *known[1:]]
        if known is None or any(isinstance(size, str) for size in known):
            example = show([size if isinstance(size, int) else size.upper() for size in known or ["…"]])
            faults.append(
                f'input "{name}" has an open shape; add `model: {{inputs: {{"{name}": {{shape: {example}}}}}}}`'
            )
        else:
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(value.type.tensor_type.elem_type, known))
    if faults:
        raise InputError("\n".join(faults))


def check_names(kind: str, where: str, given: list[str], existing: list[str]) -> None:
    for name in given:
        if name not in existing:
            raise InputError(f"{where}: {unknown(kind, name, existing)} (`edgepipe inspect --layers` lists them)")


def show(dims: list[int | str] | list[int]) -> str:
    return f"[{', '.join(map(str, dims))}]"
