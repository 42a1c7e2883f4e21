"""Random points `(model, goal, nu, lam)` of a Lagrangian, and its value straight from the definition."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from dp.evaluate import evaluate
from dp.goals import Chance, CVaR, Neutral
from proofs_check import brute_force
from refcvar.testing.strategies import CONFIDENCES, COSTS, cases, one_of_the_fractions

GOALS = [Neutral, CVaR, Chance]
RNGS = st.integers(0, 2**32).map(np.random.default_rng)


def fewer(times):
    """For costly properties: a share of the examples of whichever profile is in use."""
    return settings(max_examples=settings().max_examples // times)


class Point(NamedTuple):
    """`level` is `nu` or the threshold, as a cost. `nu` is in the user's units."""

    model: object
    goal: object
    level: Fraction
    lam: float

    @property
    def nu(self):
        return self.model.constraint_sign * self.level

    @property
    def multipliers(self):
        return {"nu": self.nu, "lam": self.lam}


@st.composite
def points(draw, kind, cases=cases()):  # noqa: B008
    """Half of the levels lie exactly on an atom of J."""
    case = draw(cases)
    level = draw(st.sampled_from(brute_force.possible_totals(case.problem))) + draw(
        one_of_the_fractions("0 -3/8 0 1/7")
    )
    sign, lam = case.constraint_sign, draw(st.sampled_from([0.7, 3.0, 0.0]))
    if kind is CVaR:
        return Point(case.model, CVaR(confidence=draw(CONFIDENCES), bound=sign * draw(COSTS)), level, lam)
    if kind is Chance:
        return Point(case.model, Chance(threshold=sign * level, bound=draw(CONFIDENCES)), level, lam)
    return Point(case.model, Neutral(), Fraction(0), 0.0)


def lagrangian(point, policy):
    """In the user's units, from forward evaluation."""
    model, goal, level, lam = point
    result, violation = evaluate(model, policy), 0.0
    if isinstance(goal, CVaR):
        excess = result.law.excess(float(point.nu))
        violation = level + excess / (1 - goal.confidence) - model.constraint_sign * goal.bound
    if isinstance(goal, Chance):
        violation = result.law.tail_probability(goal.threshold) - goal.bound
    return result.mean + model.objective_sign * lam * violation
