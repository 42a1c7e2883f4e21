"""The part of the augmented model that an optimal policy can use, as far as floats can tell.

Only that part need be swept in whole numbers.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.methods.stages import Layer, Stages
from dp.numerics.arrays import Bools, Floats, Ints, expand, offsets
from dp.numerics.exact import Multiples
from dp.terms import MeanTerm, PenaltyTerm

_ROUNDING, _ROUNDING_A_STEP, _UNDERFLOW = 1e-11, 1e-14, 1e-200


class Screened(NamedTuple):
    """A `layer` with some of the whole one's `nodes` and `choices`. `guess` has a good choice for each going node."""

    layer: Layer
    nodes: Ints
    choices: Ints
    guess: Ints


class Screen:
    """For the `layers` of one choice of `levels`."""

    def __init__(
        self, stages: Stages, layers: list[Layer], means: Sequence[MeanTerm], levels: dict[PenaltyTerm, Fraction]
    ) -> None:
        model, self.stages, self.layers = stages.model, stages, layers
        self._costs = np.array([model.costs(term.total, term.sign).floats for term in means])
        ways = [term.sign * model.constraint_sign for term in levels]
        self._ends, self._past = list[Floats](), list[tuple[Ints, Floats]]()
        for layer in layers:
            spent, edge = Multiples(layer.spent, 1).times(stages.tick), np.flatnonzero(layer.beyond)
            beyond = Multiples(layer.beyond[edge], 1).times(stages.tick).floats
            ended, ends = np.flatnonzero(np.diff(layer.first_choice) == 0), np.zeros((len(levels), len(spent)))
            past = np.zeros((len(levels), len(edge)))
            for row, (way, (term, level)) in enumerate(zip(ways, levels.items(), strict=True)):
                ends[row, ended] = term.penalty(spent.take(ended).times(way).minus(level)).floats
                past[row] = term.slope * np.maximum(way * beyond, 0)
            self._ends.append(ends)
            self._past.append((edge, past))

    def at(self, weights: Sequence[Fraction]) -> list[Screened]:
        """Each choice that is within rounding of the best, at each node that such choices lead to."""
        scaled = np.array([float(Fraction(weight) / (max(weights) or 1)) for weight in weights])
        nodes, found = np.arange(len(self.layers[0].place)), []
        later_sizes = [*(len(layer.place) for layer in self.layers[1:]), 0]
        for layer, size, (near, guess) in zip(self.layers, later_sizes, self._near_best(scaled), strict=True):
            owner, choices = expand(layer.first_choice, nodes)
            counts, choices = np.bincount(owner[near[choices]], minlength=len(nodes)), choices[near[choices]]
            edge, reached = expand(layer.first_edge, choices)[1], np.zeros(size, np.bool_)
            reached[layer.target[edge]] = True
            kept = Layer(
                layer.place[nodes], layer.spent[nodes], np.flatnonzero(counts), offsets(counts), layer.pair[choices],
                offsets(np.diff(layer.first_edge)[choices]), layer.outcome[edge],
                (np.cumsum(reached) - 1)[layer.target[edge]], layer.beyond[edge],
            )  # fmt: skip
            found.append(Screened(kept, nodes, choices, guess))
            nodes = np.flatnonzero(reached)
        return found

    def _near_best(self, weights: Floats) -> list[tuple[Bools, Ints]]:
        """A backward pass, beside one on sizes that bounds its rounding."""
        model, on_penalties, found = self.stages.model, weights[len(self._costs) :], []
        costs, sizes = weights[: len(self._costs)] @ self._costs, weights[: len(self._costs)] @ np.abs(self._costs)
        value, size, rounding = np.zeros(0), np.zeros(0), _ROUNDING + _ROUNDING_A_STEP * len(self.layers)
        for step in reversed(range(len(self.layers))):
            layer, (edge, past), weight = self.layers[step], self._past[step], float(model.discount**step)
            outcome, first = self.stages.steps[step].outcome[layer.outcome], layer.first_choice[layer.going]
            arriving = np.array(
                [value[layer.target] + weight * costs[outcome], size[layer.target] + weight * sizes[outcome]]
            )
            arriving[:, edge] += on_penalties @ past
            value = on_penalties @ self._ends[step]
            size, near, best = value.copy(), np.zeros(0, np.bool_), first
            if len(first):
                q, q_size = np.add.reduceat(
                    arriving * model.transitions.probability[outcome], layer.first_edge[:-1], axis=1
                )
                value[layer.going], counts = np.minimum.reduceat(q, first), np.diff(layer.first_choice)
                least, doubt = value.repeat(counts), rounding * q_size + _UNDERFLOW
                near = q - doubt <= np.minimum.reduceat(q + doubt, first).repeat(counts[layer.going])
                size[layer.going] = np.maximum.reduceat(q_size * near, first)
                best = np.maximum.reduceat(np.arange(len(q)) * (q == least), first)
            found.append((near, best))
        return found[::-1]
