"""Runs a recipe on the host, with its rounding done in float, and says how near to its gates it comes."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from onnx import helper

from edgepipe.data.parallel import map_in_order
from edgepipe.engine.task import Json
from edgepipe.measure.recheck import same_answer
from edgepipe.quantize.methods import scale_of
from edgepipe.quantize.network import Network, output_axis, rounded_weights
from edgepipe.quantize.outline import WEIGHTED, Outline
from edgepipe.quantize.recipe import INT8_TYPES, Recipe
from edgepipe.results.gates import limits_of, output_failures
from edgepipe.results.likeness import Likeness
from edgepipe.results.similarity import Comparison
from edgepipe.runner.tensors import Sample

_FLOAT_NOISE = 1e-3


@dataclass(frozen=True)
class Score:
    strain: float  # the share of its tightest gate's slack that it uses; past 1 it fails
    cosine: float


@dataclass(frozen=True)
class Simulator:
    samples: list[Sample]
    answers: list[Sample]
    gates: Json
    classifier: str | None
    symmetric: bool  # only what weighted layers read is rounded, around zero
    cores: int

    def score(self, network: Network, outline: Outline, recipe: Recipe) -> Score:
        kept = set(recipe.float_layers)
        int8 = {layer.name for layer in outline.layers if layer.type in INT8_TYPES and layer.name not in kept}
        return self._score(network, outline, recipe, int8, self.cores)

    def is_faithful(self, network: Network) -> bool:
        """Whether it gives the float model's own answer."""
        expected = self.answers[0]
        got = network.session().run(list(expected), self.samples[0])
        return all(same_answer(*pair, _FLOAT_NOISE) for pair in zip(got, expected.values(), strict=True))

    def sensitivities(self, network: Network, outline: Outline, recipe: Recipe) -> dict[str, Score]:
        """With each int8 layer that has weights as the only one."""
        kept = set(recipe.float_layers)
        names = [layer.name for layer in outline.layers if layer.type in WEIGHTED and layer.name not in kept]
        scores = map_in_order(lambda name: self._score(network, outline, recipe, {name}, 1), names, self.cores)
        return dict(zip(names, scores, strict=True))

    def _score(self, network: Network, outline: Outline, recipe: Recipe, int8: Collection[str], cores: int) -> Score:
        simulated, renamed = self._simulated(network, outline, recipe, int8)
        judged = [name for name in self.answers[0] if not self.gates["outputs"].get(name, {}).get("ignore")]
        fetched = [renamed.get(name, name) for name in judged]
        session = simulated.session(fetched)
        comparisons = [Comparison(name == self.classifier) for name in judged]
        results = map_in_order(lambda sample: session.run(fetched, sample), self.samples, cores)
        for expected, got in zip(self.answers, results, strict=True):
            for name, comparison, array in zip(judged, comparisons, got, strict=False):
                comparison.add(expected[name], array)
        found = {name: each.likeness() for name, each in zip(judged, comparisons, strict=True)}
        strains = (self._strain(name, each) for name, each in found.items())
        return Score(max(strains, default=0), min((each.cosine for each in found.values()), default=1))

    def _strain(self, name: str, found: Likeness) -> float:
        limits, ranks = limits_of("int8", self.gates, name, self.classifier)
        measures = {"min_agreement": found.agreement}
        if not found.discrete:
            measures = {"min_cosine": found.cosine, "min_centered_cosine": found.centered_cosine}
        shares = [(1 - value) / max(1 - limits[gate], 1e-9) for gate, value in measures.items() if value is not None]
        shares += [(found.error / max(limits["max_error"], 1e-9)) ** 2] * (not found.discrete)
        return max([*shares, 1.01 * any(output_failures(found, limits, ranks))])

    def _simulated(
        self, network: Network, outline: Outline, recipe: Recipe, int8: Collection[str]
    ) -> tuple[Network, dict[str, str]]:
        """Also returns the new name of each tensor that an int8 layer writes."""
        made, nodes = network.copy(), []
        twins: dict[str, str] = {}
        written: dict[str, str] = {}
        activations: set[str] = set()  # what is rounded in place of a tensor that only an activation reads

        def twin(name: str) -> str:
            if name not in twins:
                peak = max(map(abs, recipe.ranges[name]))
                step, zero_point = scale_of(-peak, peak) if self.symmetric else scale_of(*recipe.ranges[name])
                scale: Sample = {
                    f"{name}/step": np.array(step, np.float32),
                    f"{name}/zero": np.array(zero_point, np.uint8),
                }
                made.constants |= scale
                twins[name] = f"{name}/rounded"
                nodes.append(helper.make_node("QuantizeLinear", [name, *scale], [f"{name}/int8"]))
                nodes.append(helper.make_node("DequantizeLinear", [f"{name}/int8", *scale], [twins[name]]))
            return twins[name]

        for node, layer in zip(made.graph.node, outline.layers, strict=True):
            is_int8 = layer.name in int8 and (layer.type in WEIGHTED or not self.symmetric)
            rounds = set(layer.reads) - outline.fused.keys() if is_int8 else set()
            node.input[:] = [twin(name) if name in rounds else written.get(name, name) for name in node.input]
            if is_int8 and (axis := output_axis(node, made.constants)) is not None:
                made.replace_input(node, 1, rounded_weights(made.constants[node.input[1]], axis), "rounded")
            nodes.append(node)
            for name in layer.writes if not self.symmetric else ():
                if (is_int8 or name in activations) and name in outline.fused:
                    activations.add(outline.fused[name])
                elif is_int8 or name in activations:
                    written[name] = twin(name)
        made.replace_nodes(nodes)
        return made, written
