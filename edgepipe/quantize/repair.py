"""`method: auto`, where plain ranges come too near to the gates. It decides on held-out calibration samples alone."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgepipe.quantize.corrections import with_corrected_biases, without_saturation
from edgepipe.quantize.equalise import Equaliser
from edgepipe.quantize.methods import least_error, range_of
from edgepipe.quantize.network import Network
from edgepipe.quantize.outline import Outline
from edgepipe.quantize.recipe import Recipe
from edgepipe.quantize.selection import Ranges, select
from edgepipe.quantize.simulate import Score, Simulator
from edgepipe.quantize.statistics import Seen

# Shares of the gates' slack. The rest is left for other samples, and for the runtimes' own ways of rounding.
PASSABLE, _GOOD = 0.75, 0.25
_GAINS_FOR_A_MUL = (math.inf, 16, 2)  # fewest added layers first
_POOLED_HEADROOM = 1.3
_CHEAP_BUDGETS, _DEAR_BUDGETS = (0.01, 0.025, 0.05, 0.075, 0.0999), (0.15, 0.25, 0.5)  # of the work, in float
_MOST_FLOAT_WEIGHTS = 0.6  # as a share of the weights, for each share of the work


@dataclass(frozen=True)
class Candidate:
    network: Network
    outline: Outline
    seen: dict[str, Seen]
    ranges: Ranges
    tensors: int  # that were equalised
    multiplications: int

    def with_float(self, layers: set[str]) -> tuple[Network, Recipe]:
        recipe = select(self.outline, self.ranges, layers, float_tail=True, lean=True)
        return with_corrected_biases(self.network, self.seen, set(recipe.float_layers)), recipe


class Repair:
    def __init__(self, network: Network, outline: Outline, seen: dict[str, Seen], simulator: Simulator) -> None:
        self._simulator = simulator
        self._equaliser = Equaliser(network, outline, without_saturation(network, outline, seen), simulator.symmetric)

    def search(self, wanted: set[str], progress: Callable[[str], None]) -> tuple[list[Network], Recipe, Score]:
        """`wanted` are the layers that the user keeps in float. Returns the model before and after bias correction."""
        tried: list[tuple[Score, float, Candidate]] = []
        for gain in _GAINS_FOR_A_MUL:
            progress("equalising channels")
            candidate = self._candidate(gain, with_held_out=False)
            if not tried or candidate.tensors != tried[-1][2].tensors:
                tried.append((self._score(candidate, wanted), gain, candidate))
            if tried[-1][0].strain <= _GOOD:
                break
        score, gain, candidate = min(tried, key=lambda each: each[0].strain)
        kept, sensitivities = set[str](), dict[str, Score]()
        if score.strain > _GOOD:
            progress("ranking layers")
            _, recipe = candidate.with_float(wanted)
            sensitivities = self._simulator.sensitivities(candidate.network, candidate.outline, recipe)
            kept, score = self._fewest_in_float(candidate, wanted, sensitivities, score)
        final = self._candidate(gain, with_held_out=True)
        network, recipe = final.with_float(wanted | kept)
        history = {
            "equalised_tensors": final.tensors,
            "added_multiplications": final.multiplications,
            "kept_in_float": sorted(kept),
            "cosine_with_each_layer_alone": {name: each.cosine for name, each in sensitivities.items()},
        }
        return [final.network, network], dataclasses.replace(recipe, history=history), score

    def _candidate(self, gain: float, with_held_out: bool) -> Candidate:
        made = self._equaliser.equalised(gain, with_held_out)
        if not self._simulator.is_faithful(made.network):  # the gates would notice only a large mistake
            made = self._equaliser.unchanged()
        outline, ranges = made.network.outline(), {}
        inputs = {each.name for each in made.network.graph.input}
        for name in {name for layer in outline.layers for name in (*layer.reads, *layer.writes)} & made.seen.keys():
            seen, shape = made.seen[name], outline.shape(name)
            low, high = ranges[name] = range_of(seen, "minmax", with_held_out=with_held_out)
            if shape and name not in inputs and math.prod(shape[2:]) == 1:
                ranges[name] = [low * _POOLED_HEADROOM, high * _POOLED_HEADROOM]  # it was seen once for each sample
            elif seen.drawn.size and name not in inputs:
                ranges[name] = least_error(seen.drawn, low, high, made.factors.get(name, np.ones(1))[:, None])
        # An activation that the runtimes fuse is only as true as its range.
        ranges |= {
            name: range_of(made.seen[name], "minmax")
            for layer in outline.layers
            if layer.type == "Clip"
            for name in layer.writes
            if name in ranges
        }
        return Candidate(made.network, outline, made.seen, ranges, len(made.factors), made.multiplications)

    def _score(self, candidate: Candidate, in_float: set[str]) -> Score:
        network, recipe = candidate.with_float(in_float)
        return self._simulator.score(network, candidate.outline, recipe)

    def _fewest_in_float(
        self, candidate: Candidate, wanted: set[str], sensitivities: dict[str, Score], score: Score
    ) -> tuple[set[str], Score]:
        macs = {layer.name: layer.macs for layer in candidate.outline.layers}
        constants, nodes = candidate.network.constants, candidate.network.graph.node
        sizes = {
            node.name: constants[node.input[1]].size
            for node in nodes
            if node.name in sensitivities and node.input[1] in constants
        }
        costs = {
            name: (
                macs[name] / (sum(macs.values()) or 1),
                sizes.get(name, 0) / (sum(sizes.values()) or 1) / _MOST_FLOAT_WEIGHTS,
            )
            for name, each in sensitivities.items()
            if each.strain > 0.01
        }
        best, tried = set[str](), [set[str]()]
        for budget in (*_CHEAP_BUDGETS, *_DEAR_BUDGETS):
            if score.strain <= (_GOOD if budget in _CHEAP_BUDGETS else PASSABLE):
                break
            if (kept := _most_relief(sensitivities, costs, budget)) not in tried:
                tried.append(kept)
                if (found := self._score(candidate, wanted | kept)).strain < 0.97 * score.strain:
                    best, score = kept, found
        return best, score


def _most_relief(sensitivities: dict[str, Score], costs: dict[str, tuple[float, float]], budget: float) -> set[str]:
    """A knapsack with two limits. Taken greedily, cheap layers would crowd out a dear one that matters more."""
    steps = 100
    relief = np.zeros((steps + 1, steps + 1))
    choices = []
    for name, shares in costs.items():
        work, size = (math.ceil(share / budget * steps) for share in shares)
        if max(work, size) <= steps:
            taken = np.zeros_like(relief)
            taken[work:, size:] = relief[: steps + 1 - work, : steps + 1 - size] + sensitivities[name].strain
            choices.append((name, work, size, taken > relief))
            relief = np.maximum(relief, taken)
    kept, work_left, size_left = set(), steps, steps
    for name, work, size, is_better in reversed(choices):
        if is_better[work_left, size_left]:
            kept.add(name)
            work_left, size_left = work_left - work, size_left - size
    return kept
