"""A prototxt and its caffemodel to one ONNX file."""

import re
from collections.abc import Iterator

import onnx
from onnx import helper

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT
from edgepipe.errors import InputError, some_of, unknown
from edgepipe.models.caffe.layer import OPSET, Layer, Net
from edgepipe.models.caffe.operators import OPERATORS
from edgepipe.models.caffe.prototxt import Block, read_net
from edgepipe.models.caffe.weights import Saved, read_weights, unexplained
from edgepipe.models.frameworks.exporting import how_to_state_shape
from edgepipe.models.graph import name_every_node

_ONLY_FOR_TRAINING = re.compile(
    r"param|blobs_lr|weight_decay|loss_weight|propagate_down|blob_share_mode|(\w+_)?filler|engine|force_nd_im2col"
    r"|moving_average_fraction|stable_prod_grad|include|exclude|phase|(sigmoid|tanh)_param"
)
_SCORES_TRAINING = re.compile(r".*loss|accuracy|silence|hdf5output")


def import_caffe(context: Context) -> Made:
    name = context.inputs["model"].root
    root = read_net(name, context.path("model"))
    weights = context.inputs["weights"].root
    importer = _Importer(root, read_weights(weights, context.path("weights")), context.params["shapes"])
    model = importer.convert()
    if left_over := unexplained(importer.saved, importer.used):
        raise InputError(
            f"{weights} has weights for {some_of(left_over)}, and {name} has no such layer; check the pair"
        )
    target = context.folder / f"{name}.onnx"
    target.write_bytes(model.SerializeToString())
    return Made({OUT: target}, {"notes": importer.notes})


def _plain(kind: str) -> str:
    """The old INNER_PRODUCT and the new InnerProduct, as one."""
    return kind.lower().replace("_", "")


def _is_active(block: Block, state: Block) -> bool:
    """In the TEST phase, at the net's own level and stages."""
    level, stages = state.value("level", int, 0), set(state.values("stage", str))

    def holds(rule: Block) -> bool:
        in_phase = "phase" not in rule.fields or rule.choice("phase", "TRAIN", "TEST") == "TEST"
        at_level = rule.value("min_level", int, level) <= level <= rule.value("max_level", int, level)
        staged = stages.issuperset(rule.values("stage", str)) and stages.isdisjoint(rule.values("not_stage", str))
        return in_phase and at_level and staged

    return any(map(holds, block.blocks("include") or [Block("", 0)])) and not any(map(holds, block.blocks("exclude")))


class _Importer:
    def __init__(self, root: Block, saved: list[Saved], shapes: dict[str, list[int] | None]) -> None:
        self._root, self._shapes, self._net = root, shapes, Net()
        self._arrays = {layer.name: layer.arrays for layer in saved if layer.arrays}
        self._operators = {_plain(kind): function for kind, function in OPERATORS.items()}
        self._tensors: dict[str, str] = {}  # for each blob, its latest value: a layer may work in place
        self._unread: dict[str, None] = {}
        self._labels: set[str] = set()  # blobs that exist only in training
        self.saved, self.used = saved, set[str]()
        self.notes: list[str] = []

    def convert(self) -> onnx.ModelProto:
        for blob, dims in self._declared_inputs():
            self._add_input(self._root, blob, dims)
        blocks = [*self._root.blocks("layer"), *self._root.blocks("layers")]
        for block in blocks:
            if _is_active(block, self._root.block("state")):
                self._add_layer(block)
        graph = self._net.graph
        if not graph.node:
            raise self._root.fault("none of its layers computes anything outside training")
        # A blob's name goes to its last value, so that `model.outputs` can cut the net there.
        names: dict[str, str] = {}
        inputs = {value.name for value in graph.input}
        for blob, tensor in self._tensors.items():
            if blob not in inputs and (tensor in inputs or names.setdefault(tensor, blob) != blob):
                graph.node.append(helper.make_node("Identity", [tensor], [blob], blob))
        for side in (side for node in graph.node for side in (node.input, node.output)):
            side[:] = [names.get(name, name) for name in side]
        for blob in (blob for blob in self._unread if self._tensors[blob] not in inputs or blob not in inputs):
            name = self._tensors[blob] if blob in inputs else blob
            graph.output.append(helper.make_value_info(names.get(name, name), self._net.types[self._tensors[blob]]))
        name_every_node(graph)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8, producer_name="Caffe"
        )

    def _declared_inputs(self) -> Iterator[tuple[str, list[int]]]:
        dims, shapes = self._root.values("input_dim", int), self._root.blocks("input_shape")
        for position, blob in enumerate(self._root.values("input", str)):
            yield blob, shapes[position].values("dim", int) if position < len(shapes) else dims[4 * position :][:4]

    def _add_input(self, block: Block, blob: str, dims: list[int]) -> None:
        # A Caffe net takes any size, and the batch in its file is only what its author last used.
        shape = self._shapes.get(blob) or ([1, *dims[1:]] if len(dims) > 1 else dims)
        if not shape or min(shape) < 1:
            raise block.fault(f"it does not say the shape of {blob}; {how_to_state_shape(blob)}")
        self._net.graph.input.append(helper.make_tensor_value_info(blob, onnx.TensorProto.FLOAT, shape))
        self._net.types[blob] = self._net.graph.input[-1].type
        self._tensors[blob] = blob

    def _add_layer(self, block: Block) -> None:
        name, stated_kind = block.value("name", str, ""), block.value("type", str, "")
        kind, bottoms, tops = _plain(stated_kind), block.values("bottom", str), block.values("top", str)
        if kind == "input":
            shapes = [shape.values("dim", int) for shape in block.block("input_param").blocks("shape")] or [[]]
            for position, blob in enumerate(tops):
                self._add_input(block, blob, shapes[min(position, len(shapes) - 1)])
        elif kind.endswith("data") and tops:
            for blob in tops:
                if blob in self._shapes or (blob == tops[0] and not blob.lower().startswith("label")):
                    self._add_input(block, blob, self._data_shape(block))
                else:
                    self._labels.add(blob)
        elif _SCORES_TRAINING.fullmatch(kind):
            self._labels.update(tops)
            for blob in bottoms if kind == "silence" else ():
                self._unread.pop(blob, None)
        elif labels := [blob for blob in bottoms if blob in self._labels]:
            if name in self._arrays or labels != bottoms:
                remedy = "if that is an input, name it under `model.inputs`, with its shape"
                raise block.fault(
                    f'layer "{name}" reads {labels[0]}, which comes of what was taken for labels; {remedy}'
                )
            self._labels.update(tops)
        elif kind not in self._operators:
            raise block.fault(f'layer "{name}": {unknown("type", stated_kind, OPERATORS)}')
        else:
            if absent := [blob for blob in bottoms if blob not in self._tensors] or ["its bottom"] * (not bottoms):
                raise block.fault(f'layer "{name}": no earlier layer or input gives {absent[0]}')
            layer = Layer(
                self._net, block, name, [self._tensors[each] for each in bottoms], len(tops), self._arrays.get(name)
            )
            self._connect(layer, self._operators[kind](layer), bottoms, tops)

    def _connect(self, layer: Layer, made: str | list[str], bottoms: list[str], tops: list[str]) -> None:
        results = [made] if isinstance(made, str) else made
        for key, line in layer.block.unread(_ONLY_FOR_TRAINING):
            raise layer.block.fault(
                f'layer "{layer.name}": unknown parameter "{key}", which may change its result', line
            )
        if layer.arrays and layer.name in self.used:
            raise layer.fault("another layer has this name, so their weights cannot be told apart")
        if len(results) != len(tops):
            raise layer.fault(f"it gives {len(results)} tops, not {len(tops)}")
        if layer.arrays_taken != len(layer.arrays or ()):
            raise layer.fault(f"it uses {layer.arrays_taken} arrays, and the caffemodel has more; check its bias_term")
        for blob in bottoms:
            self._unread.pop(blob, None)
        self._unread |= dict.fromkeys(tops)
        self._tensors |= zip(tops, results, strict=True)
        self.used.add(layer.name)

    def _data_shape(self, block: Block) -> list[int]:
        memory, transform = block.block("memory_data_param"), block.block("transform_param")
        if ignored := [key for key in ("scale", "mean_value", "mean_file") if key in transform.fields]:
            self.notes.append(f"{block.file}: set `preprocess`, since edgepipe does not apply {' or '.join(ignored)}")
        if memory.fields:
            return [1, *(memory.value(key, int, 0) for key in ("channels", "height", "width"))]
        side = transform.value("crop_size", int, 0)
        return [1, 1 if transform.flag("force_gray", False) else 3, side, side]
