"""Estimates of the optimal Q-values at any budget, from the layers of one sweep."""

import numpy as np

from dp.methods.grid.backward import Backward
from dp.methods.grid.layer import VALUE
from dp.methods.grid.layout import Layout
from dp.numerics.arrays import Floats, Ints, expand


class QValues:
    """At these `weights` on the terms, with the penalties at these `levels`. They are discounted to step 0."""

    def __init__(self, layout: Layout, weights: Floats, levels: Floats) -> None:
        self.layout, self._budget, self._costs = layout, levels[0], weights[: len(layout.costs)] @ layout.costs
        self._layers = [
            layer._replace(planes=layer.planes[:, VALUE, layer.origin : layer.origin + layer.nodes].copy())
            for layer, _ in Backward(layout, weights, levels - levels[0])
        ][::-1]

    def at(self, step: int, state: Ints, spent: Floats) -> Floats:
        """`[situation, action]`, or 0 where an action is not legal. `spent` is a cost."""
        model, t, later = self.layout.model, self.layout.model.transitions, self._layers[step + 1]
        (node, pair), discount = expand(t.first_pair, state), self.layout.discounts[step]
        choice, outcome = expand(t.first_outcome, pair)
        states, target = self.layout.states(step + 1)[::-1], t.next_state[outcome]
        row = np.where(model.ends[target], len(states), len(states) - 1 - np.searchsorted(states, target))
        budget = self._budget - spent[node[choice]] - discount * model.constraint_cost.floats[outcome]
        place = budget / later.spacing - later.low
        left = np.clip(place, 0, later.nodes - 2).astype(np.int64)
        share = np.clip(place - left, 0, 1)
        value = (1 - share) * later.planes[row, left] + share * later.planes[row, left + 1]
        value -= later.slopes[VALUE] * later.spacing * np.minimum(place, 0)
        q = np.zeros((len(state), len(model.actions)))
        q[node, t.action[pair]] = discount * self._costs[pair] + np.bincount(choice, t.probability[outcome] * value)
        return q
