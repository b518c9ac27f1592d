"""Which way round a DLC holds each tensor. Raw files of either layout have the same size, so SNPE cannot tell."""

from collections.abc import Mapping

from edgepipe.engine.task import Json
from edgepipe.errors import InputError, TaskError, some_of, unknown
from edgepipe.measure.ports import SIDES, Shape, axes_between, is_fixed
from edgepipe.runtimes.snpe.dlc import Dlc, port_of


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def looks_alike(shape: Shape) -> bool:
    """Whether moving the channels last reorders the values, and leaves the shape as it is."""
    return is_fixed(shape) and len(shape) > 2 and len(set(shape[1:])) == 1 and shape[1] > 1


def signature_of(dlc: Dlc, source: Json, stated: Mapping[str, bool], moves_channels: bool) -> Json:
    """`source` lists what the converter was given, and `moves_channels` is its habit with images."""
    known = [port["stands_for"] for side in SIDES for port in source[side]]
    for name in stated.keys() - known:
        raise InputError(f"options.channels_last: {unknown('tensor', name, known)}")
    signature: Json = {side: [] for side in SIDES}
    guessed = []
    for side in SIDES:
        for wanted in source[side]:
            name, shape = wanted["stands_for"], wanted["shape"]
            if not (tensor := dlc.tensors.get(wanted["name"])):
                raise TaskError(f"the DLC lacks {name}; to cut a model, use `model.outputs` and not `convert.args`")
            if is_fixed(shape) and axes_between(shape, tensor.shape) is None:
                raise TaskError(f"the converter made {tensor.shape} of {name} {shape}; check `convert.args`")
            port = port_of(tensor) | {"stands_for": name}
            if looks_alike(shape):
                guessed += [name] * (moves_channels and name not in stated)
                moved = stated.get(name, moves_channels and len(shape) > 3)
            else:
                moved = (
                    is_fixed(shape)
                    and len(shape) > 2
                    and axes_between(shape, tensor.shape) == channels_last(len(shape))
                )
            signature[side].append(port | {"axes": channels_last(len(shape))} if moved else port)
    note = (
        f"the shape of {some_of(guessed)} does not show its layout in the DLC, so that is a guess; "
        "if accuracy fails, state it in the option `channels_last`"
    )
    return signature | {"notes": [note] * bool(guessed)}
