"""A program for TensorFlow's environment."""

import zipfile
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf2onnx

from edgepipe.models.frameworks.exporting import OPSET, Converted, RefusalError, ask_for_shape, reading, serve
from edgepipe.models.frameworks.switches import node_of, require_inference_mode, settle_switches

_NO_RESULT = {"Const", "NoOp", "Assert", "Placeholder", "Assign", "AssignVariableOp", "SaveV2", "RestoreV2"}
_BOOL = tf.bool.as_datatype_enum


@dataclass(frozen=True)
class Function:
    inputs: dict[str, Any]  # a TensorSpec for each name
    call: Callable[[list[Any]], dict[str, Any]]


def _frozen_graph(job: dict[str, Any]) -> Function:
    with reading("a frozen graph"):
        graph = tf.compat.v1.GraphDef.FromString(Path(job["path"]).read_bytes())
        if not graph.node:
            raise ValueError("it has no nodes")
    nodes = {node.name: node for node in graph.node}
    read = {node_of(name) for node in graph.node for name in node.input}
    ends = [node.name for node in graph.node if node.name not in read and node.op not in _NO_RESULT]
    ends = [name for name in ends if "Dataset" not in nodes[name].op]  # freezing keeps those beside an iterator
    outputs = job["outputs"] or ends
    if unknown := [name for name in (*outputs, *job["shapes"]) if node_of(name) not in nodes]:
        raise RefusalError(f"has no node {unknown[0]}; it ends in {', '.join(ends[:20])}")
    if not job["outputs"] and len(ends) != 1:
        raise RefusalError(f"ends in {', '.join(ends[:20])}; choose from these as `model.outputs`")
    stated = {node_of(name): name for name in job["shapes"]}
    booleans = {name for name, node in nodes.items() if "dtype" in node.attr and node.attr["dtype"].type == _BOOL}
    flags = {node_of(name): value for name, value in job["flags"].items() if node_of(name) in booleans}
    settle_switches(nodes, flags)
    if lost := [name for name in outputs if node_of(name) not in nodes]:
        raise RefusalError(f"has {lost[0]} in a branch that is switched off; choose other `model.outputs`")
    used = _used(nodes, outputs, stated)
    require_inference_mode(nodes, used, set(stated))
    inputs = [stated.get(name, name) for name in used if name in stated or nodes[name].op == "Placeholder"]
    inputs += [stated[name] for name in flags if name not in used]  # the manifest names them, so they must be there
    kept = tf.compat.v1.GraphDef(node=nodes.values(), library=graph.library, versions=graph.versions)
    kept = tf.compat.v1.graph_util.extract_sub_graph(kept, [*map(node_of, (*outputs, *inputs))])
    for node in kept.node:
        if node.op == "PlaceholderWithDefault":  # tf2onnx would make it an input
            node.op = "Identity"
            node.attr["T"].type = node.attr["dtype"].type
            del node.attr["dtype"], node.attr["shape"]
    whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(kept, name=""), [])
    if not job["outputs"] and len(several := whole.graph.get_operation_by_name(ends[0]).outputs) > 1:
        raise RefusalError(f"ends in {', '.join(each.name for each in several)}; choose from these as `model.outputs`")
    feeds, fetches = (
        [whole.graph.as_graph_element(each if ":" in each else f"{each}:0") for each in side]
        for side in (inputs, outputs)
    )
    pruned = whole.prune(feeds, fetches)
    specs = {
        name: tf.TensorSpec([] if node_of(name) in flags and not feed.shape.rank else feed.shape, feed.dtype)
        for name, feed in zip(inputs, feeds, strict=True)
    }
    return Function(specs, lambda values: dict(zip(outputs, pruned(*values), strict=True)))


def _used(nodes: dict[str, Any], outputs: list[str], cuts: Container[str]) -> list[str]:
    """The nodes that the outputs need, back to where the graph is cut."""
    used: dict[str, None] = {}
    pending = [*map(node_of, outputs)]
    for name in pending:
        if name in used:
            continue
        used[name] = None
        if name in cuts:
            continue
        if nodes[name].op.startswith(("IteratorGetNext", "QueueDequeue")):
            raise RefusalError(f"reads from {name}, a data pipeline; name it under `model.inputs`, with its shape")
        if nodes[name].op.startswith(("Variable", "VarHandle")):
            raise RefusalError(f"is not frozen: the values of {name} are elsewhere; freeze it, or use its SavedModel")
        pending += map(node_of, nodes[name].input)
    return list(used)


def _saved_model(job: dict[str, Any]) -> Function:
    with reading("a SavedModel"):
        loaded = tf.saved_model.load(job["path"])
    names = [name for name in loaded.signatures if name == "serving_default"] or list(loaded.signatures)
    if len(names) != 1:
        raise RefusalError(f"has the signatures {names}; save it with one called serving_default")
    specs = loaded.signatures[names[0]].structured_input_signature[1]
    return Function(specs, lambda values: loaded.signatures[names[0]](**dict(zip(specs, values, strict=True))))


def _keras(job: dict[str, Any]) -> Function:
    path = Path(job["path"])
    with reading("a whole Keras model"):
        # Keras goes by the suffix.
        renamed = path.rename(path.with_suffix(".keras" if zipfile.is_zipfile(path) else ".h5"))
        model = tf.keras.models.load_model(renamed, compile=False)
    layer_names = getattr(model, "output_names", None) or [model.layers[-1].name]

    def call(values: list[Any]) -> dict[str, Any]:
        given = tf.nest.pack_sequence_as(model.input if len(values) > 1 else values[0], values)
        results = model(given, training=False)
        flat = tf.nest.flatten(results)
        if isinstance(results, dict) and len(results) == len(flat):
            return dict(zip(sorted(results), flat, strict=True))
        distinct = len(set(layer_names)) == len(flat)  # a layer may give several outputs
        return dict(zip(layer_names if distinct else [f"output_{n}" for n in range(len(flat))], flat, strict=True))

    return Function({each.name: tf.TensorSpec(each.shape, each.dtype) for each in model.inputs}, call)


def _shape(job: dict[str, Any], name: str, spec: Any) -> list[int | None]:
    if stated := job["shapes"].get(name):
        if not spec.shape.is_compatible_with(stated):
            raise RefusalError(f"fixes the shape of {name} as {spec.shape}, so it cannot be {stated}")
        return list(stated)
    if spec.shape.rank is None:
        raise ask_for_shape(name)
    return [1 if axis == 0 and size is None else size for axis, size in enumerate(spec.shape)]


def _convert_function(job: dict[str, Any], source: Function) -> Converted:
    # tf2onnx takes only some names, so the real ones are put back afterwards.
    names = {f"edgepipe_input_{number}": name for number, name in enumerate(source.inputs)}
    specs = [
        tf.TensorSpec(_shape(job, name, source.inputs[name]), source.inputs[name].dtype, key)
        for key, name in names.items()
    ]

    def traced(*values: Any) -> dict[str, Any]:
        results = source.call(list(values))
        keys = [f"edgepipe_output_{number:04}" for number in range(len(results))]
        names.update(zip(keys, results, strict=True))
        return dict(zip(keys, results.values(), strict=True))

    model, _ = tf2onnx.convert.from_function(tf.function(traced), specs, OPSET)
    for side in (side for node in model.graph.node for side in (node.input, node.output)):
        side[:] = [names.get(name, name) for name in side]
    for value in (*model.graph.input, *model.graph.output):
        value.name = names[value.name]
    return Converted(model, lambda sample: source.call([tf.constant(sample[name]) for name in source.inputs]))


def _convert_tflite(job: dict[str, Any]) -> Converted:
    with reading("a TFLite model"):
        interpreter = tf.lite.Interpreter(job["path"])
    if any(tensor["quantization_parameters"]["scales"].size for tensor in interpreter.get_tensor_details()):
        raise RefusalError("is already quantized; name its float original, and ask for `precision: int8`")

    def answer(sample: Any) -> Any:
        for each in interpreter.get_input_details():
            interpreter.resize_tensor_input(each["index"], sample[each["name"]].shape)
        interpreter.allocate_tensors()
        for each in interpreter.get_input_details():
            interpreter.set_tensor(each["index"], sample[each["name"]])
        interpreter.invoke()
        return {each["name"]: interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()}

    return Converted(tf2onnx.convert.from_tflite(job["path"], opset=OPSET)[0], answer)


def _convert(job: dict[str, Any]) -> Converted:
    if job["format"] == "tflite":
        return _convert_tflite(job)
    read = _keras if job["format"] == "keras" else _saved_model if Path(job["path"]).is_dir() else _frozen_graph
    return _convert_function(job, read(job))


if __name__ == "__main__":
    serve(_convert)
