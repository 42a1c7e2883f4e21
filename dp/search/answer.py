"""A route's result in costs, before it is turned into the user's units."""

from fractions import Fraction
from typing import NamedTuple

from dp.goals import BestCVaR, Chance, CVaR, RiskGoal
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.numerics.exact import exact
from dp.policy import Policy

Bracket = tuple[float, float]


class Answer(NamedTuple):
    """`mean` encloses the optimum, unless `least_risk` is given: where the bound is not known to be met, or absent.

    A bounded answer has the policy's `guaranteed` mean and risk.
    """

    route: str
    policy: Policy
    mean: Bracket
    nu: Fraction | None = None
    lam: float | None = None
    least_risk: Bracket | None = None
    guaranteed: tuple[float, float] | None = None
    stopped_short: bool = False
    undecided: bool = False


class Target(NamedTuple):
    """A risk goal as routes see it: `nu + excess / tail <= bound`, with `nu` and `bound` less the `reference`.

    The reference is the CVaR bound or the threshold, as a cost. `BestCVaR` has no reference and no bound.
    """

    chance: bool
    tail: Fraction
    reference: Fraction | None
    bound: Fraction | None

    @classmethod
    def of(cls, model: Model, goal: RiskGoal) -> "Target":
        if isinstance(goal, Chance):
            return cls(True, Fraction(1), reference_of(model, goal), exact(goal.bound))
        if isinstance(goal, BestCVaR):
            return cls(False, 1 - exact(goal.confidence), None, None)
        return cls(False, 1 - exact(goal.confidence), reference_of(model, goal), Fraction(0))

    @property
    def limit(self) -> Fraction:
        """The bound on the risk itself."""
        assert self.bound is not None and self.reference is not None
        return self.bound if self.chance else self.reference

    def allowance(self, nus: Floats) -> Floats:
        """The excess that each candidate may have. A chance bound of 1 gets room, so that it is never a tie."""
        assert self.bound is not None
        return (float(self.bound) + (self.bound == 1) - nus) * float(self.tail)


def reference_of(model: Model, goal: CVaR | Chance) -> Fraction:
    """The total that the goal is about, as a cost: `beta` for CVaR and `t` for chance."""
    return model.constraint_sign * exact(goal.threshold if isinstance(goal, Chance) else goal.bound)
