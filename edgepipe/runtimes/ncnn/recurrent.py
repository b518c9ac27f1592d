"""pnnx knows LSTM, GRU and RNN only as PyTorch exports them, where the axis of directions is removed at once."""

import numpy as np

from edgepipe.runtimes.ncnn.rewrite import Rewrite

_LENGTHS, _STATES, _PEEPHOLES = 4, slice(5, 7), 7  # positions among the inputs


def restate_recurrent(new: Rewrite) -> None:
    node, settings = new.old, new.settings
    inputs = [*node.input, *[""] * 8][:8]
    lacks = {
        "run in reverse": settings.get("direction") == b"reverse",
        "with peepholes": inputs[_PEEPHOLES],
        "with sequence lengths": inputs[_LENGTHS],
        "with clipping or coupled gates": "clip" in settings or settings.get("input_forget"),
        "without linear_before_reset": node.op_type == "GRU" and not settings.get("linear_before_reset"),
    }
    if lack := next((words for words, applies in lacks.items() if applies), None):
        raise new.lacks(lack)
    used = {name for each in new.graph.node for name in each.input} | {each.name for each in new.graph.output}
    sequence, hidden, cell = (name if name in used else "" for name in [*node.output, "", ""][:3])
    (steps, batch, _), width = new.shape(node.input[0]), settings["hidden_size"]
    directions = 2 if settings.get("direction") == b"bidirectional" else 1
    if node.op_type == "LSTM" and (cell or any(inputs[_STATES])):  # pnnx wants both states or none
        inputs[_STATES] = [name or new.constant(np.zeros((directions, batch, width))) for name in inputs[_STATES]]
    if node.op_type == "RNN" and "activations" in settings:  # the default lists two, even for one direction
        settings["activations"] = settings["activations"][:directions]
    while not inputs[-1]:
        inputs.pop()
    raw = new.add(node.op_type, *inputs, **settings)
    if cell:
        new.nodes[-1].output.extend([f"{raw}/unused", cell])
    if directions == 1:
        parts = [new.add("Squeeze", raw, new.constant([1]))]
    else:
        joined = new.add("Reshape", new.add("Transpose", raw, perm=[0, 2, 1, 3]), new.constant([0, 0, -1]))
        parts = [new.slice(joined, 2, start, start + width) for start in (0, width)]

    def join(pieces: list[str], axis: int, to: str) -> None:
        new.add("Concat", *pieces, to=to, axis=axis) if len(pieces) > 1 else new.add("Identity", *pieces, to=to)

    if sequence:
        join([new.add("Unsqueeze", part, new.constant([1])) for part in parts], 1, sequence)
    if hidden:  # the last step of each direction
        join([new.slice(part, 0, at, at + 1) for part, at in zip(parts, (steps - 1, 0), strict=False)], 0, hidden)
