"""What is left of an endless episode after the step at which a table stops."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dp.limits import Limits
from dp.methods.neutral import neutral_optimum
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.terms import MeanTerm


class Remainder(NamedTuple):
    """No policy has less than `least[state, mean]` to come. From there on `action[state]` is played, the best for the
    first mean. Where episodes end, nothing is left.
    """

    least: Floats
    action: np.ndarray

    @classmethod
    def of(cls, model: Model, means: Sequence[MeanTerm], limits: Limits) -> "Remainder":
        if not model.endless:
            return cls(np.zeros((len(model.states), len(means))), np.zeros(0, np.int64))
        optima = [neutral_optimum(model, limits, model.mean_costs(term.total, term.sign)) for term in means]
        return cls(np.array([best.values - best.error for best in optima]).T.copy(), optima[0].policy.action[0])


def values_under(model: Model, action: np.ndarray, cost: Floats, limits: Limits) -> Floats:
    """Each state's discounted total of the pairs' `cost`, when `action[state]` is played for ever."""
    played = model.transitions.action == action[model.pair_state]
    return neutral_optimum(model, limits, np.where(played, cost, np.inf)).values


def still_to_spend(model: Model, step: int) -> tuple[float, float]:
    """Bounds on what the steps from `step` on can add to the constraint total."""
    amounts, rest = model.constraint_cost.floats, model.clock.remainder(step) * (1 + 1e-6)
    return min(float(amounts.min()), 0.0) * rest, max(float(amounts.max()), 0.0) * rest
