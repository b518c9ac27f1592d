"""The tasks that make a recipe by the manifest's method, and that rank its layers."""

import dataclasses
import json

import onnx

from edgepipe.engine.context import Context
from edgepipe.engine.result import Made
from edgepipe.engine.task import OUT, Json
from edgepipe.errors import some_of
from edgepipe.quantize.methods import range_of
from edgepipe.quantize.network import Network
from edgepipe.quantize.outline import Outline
from edgepipe.quantize.recipe import ANSWERS, CORRECTED, EQUALISED, HELD_OUT, Recipe, read_recipe
from edgepipe.quantize.repair import PASSABLE, Repair
from edgepipe.quantize.selection import matching, select
from edgepipe.quantize.simulate import Simulator
from edgepipe.quantize.statistics import read_statistics
from edgepipe.runner.tensors import read_samples

_WORK_TO_JUDGE_BY = 4e10  # multiply-accumulates, over all samples
_FEWEST_SAMPLES = 6


def make_recipe(context: Context) -> Made:
    settings, seen = context.params["quantize"], read_statistics(context.path("statistics"))
    method, is_auto = settings["method"], settings["method"] == "auto"
    path = context.readable("model", "model/model.onnx")
    network = Network(path) if context.params["judge"] else None
    outline = network.outline() if network else Outline(onnx.load(path, "protobuf", load_external_data=False).graph)
    wanted = matching(outline, settings["keep_float"] or [])

    def plain(with_held_out: bool) -> Recipe:
        by = "minmax" if is_auto else method
        ranges = {name: range_of(each, by, settings["percentile"], with_held_out) for name, each in seen.items()}
        return select(outline, ranges, wanted, float_tail=is_auto)

    folders = [context.folder / name / "model" for name in (EQUALISED, CORRECTED)]
    for folder in folders:
        folder.mkdir(parents=True)
    outputs = {OUT: context.folder / "recipe.json", EQUALISED: folders[0], CORRECTED: folders[1]}
    recipe, notes, history = plain(with_held_out=True), [], {}
    if network:
        simulator = _simulator(context, outline)
        before = simulator.score(network, outline, plain(with_held_out=False))
        history = {"samples_judged_by": len(simulator.samples), "cosine_with_plain_ranges": before.cosine}
        if before.strain > PASSABLE:
            networks, repaired, after = Repair(network, outline, seen, simulator).search(wanted, context.progress)
            if after.strain < before.strain:
                recipe = repaired
                for each, folder in zip(networks, folders, strict=True):
                    each.save(folder, apart="model/model.onnx.data" in context.inputs["model"].files)
                history |= {"cosine_when_repaired": after.cosine, **recipe.history}
                notes = [_note(context.params["for"], history)]
    outputs[OUT].write_text(json.dumps(dataclasses.asdict(recipe) | {"history": {"method": method, **history}}))
    return Made(outputs, {"notes": notes, "is_rewritten": bool(notes)})


def _note(what: str, history: Json) -> str:
    kept = history["kept_in_float"]
    return (
        f"{what} was repaired, from a cosine of {history['cosine_with_plain_ranges']:.3f} to "
        f"{history['cosine_when_repaired']:.3f} on {history['samples_judged_by']} calibration samples: "
        f"{history['equalised_tensors']} tensors equalised, ranges clipped, biases corrected"
        + (f", and {some_of(kept, 3)} kept in float" if kept else "")
    )


def rank_layers(context: Context) -> Made:
    """The outputs' cosine with each layer as the only one in int8."""
    network = Network(context.readable("model", "model/model.onnx"))
    outline = network.outline()
    scores = _simulator(context, outline).sensitivities(network, outline, read_recipe(context.path("recipe")))
    return Made(value=[[name, each.cosine] for name, each in sorted(scores.items(), key=lambda each: -each[1].strain)])


def _simulator(context: Context, outline: Outline) -> Simulator:
    count = max(_FEWEST_SAMPLES, int(_WORK_TO_JUDGE_BY / (sum(layer.macs for layer in outline.layers) or 1)))
    samples, answers = (list(read_samples(context.path(name))) for name in (HELD_OUT, ANSWERS))
    every, judge = max(1, len(samples) // count), context.params["judge"]
    classifier = (judge["output"] or next(iter(answers[0]))) if judge["classifies"] else None
    return Simulator(samples[::every], answers[::every], judge["gates"], classifier, judge["symmetric"], context.cores)
