"""Takes the training branches out of a frozen graph. For TensorFlow's environment."""

import graphlib
from typing import Any

from edgepipe.models.frameworks.exporting import RefusalError, ask_for_flag

_SWITCHES = ("Switch", "RefSwitch")


def node_of(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def settle_switches(nodes: dict[str, Any], flags: dict[str, bool]) -> None:
    """Leaves in `nodes` only the branches that the flags and the graph's own constants choose."""
    dead: set[str] = set()
    live_side: dict[str, int] = {}

    def is_dead(tensor: str) -> bool:
        name, side = node_of(tensor), int(tensor.partition(":")[2] or 0)
        return name in dead or (not tensor.startswith("^") and live_side.get(name, side) != side)

    # Without a loop's way back, there is no cycle.
    back = {name for name, node in nodes.items() if node.op == "NextIteration"}
    reads = {name: [each for each in node.input if node_of(each) not in back] for name, node in nodes.items()}
    order = graphlib.TopologicalSorter({name: [*map(node_of, each)] for name, each in reads.items()}).static_order()
    for node in (nodes[name] for name in order if name in nodes):
        if any(map(is_dead, reads[node.name])):
            alive = [each for each in reads[node.name] if not (is_dead(each) or each.startswith("^"))]
            if node.op != "Merge" or not alive:
                dead.add(node.name)
                continue
            node.input[:], node.attr["N"].i = alive, len(alive)
            if len(alive) == 1:
                _make_identity(node, alive[0])
        node.attr.pop("_class", None)  # it may ask to be placed beside a node that goes
        node.input[:] = [node_of(each) if ":" in each and node_of(each) in live_side else each for each in node.input]
        if node.op in _SWITCHES and (side := _truth(nodes, _origin(nodes, node.input[1]), flags)) is not None:
            live_side[node.name] = side
            _make_identity(node, node.input[0])
    for name in dead:
        del nodes[name]


def require_inference_mode(nodes: dict[str, Any], used: list[str], named: set[str]) -> None:
    """A switch that the manifest names without a value stays an input."""
    for node in (nodes[name] for name in used):
        if node.op in _SWITCHES:
            flag = _origin(nodes, node.input[1])
            if flag.op.startswith("Placeholder") and flag.name not in named:
                raise RefusalError(ask_for_flag(flag.name, node.name))
    if assigning := [name for name in used if nodes[name].op in ("Assign", "AssignAdd", "AssignSub")]:
        raise RefusalError(
            f"was frozen in training mode, as {assigning[0]} shows; give its training switch `value: 0` under "
            "`model.inputs`, or build it with training off and freeze it again"
        )


def _origin(nodes: dict[str, Any], tensor: str) -> Any:
    node = nodes[node_of(tensor)]
    while node.op in ("Identity", "Squeeze"):
        node = nodes[node_of(node.input[0])]
    return node


def _truth(nodes: dict[str, Any], node: Any, flags: dict[str, bool]) -> bool | None:
    if node.name in flags:
        return flags[node.name]
    if node.op == "PlaceholderWithDefault":
        # One that is on by default most likely means training, so the user has to say.
        return False if _truth(nodes, _origin(nodes, node.input[0]), flags) is False else None
    if node.op == "Const":
        return any(node.attr["value"].tensor.bool_val) or any(node.attr["value"].tensor.tensor_content)
    return None


def _make_identity(node: Any, source: str) -> None:
    node.op, node.input[:] = "Identity", [source]
    for key in set(node.attr) - {"T"}:
        del node.attr[key]
