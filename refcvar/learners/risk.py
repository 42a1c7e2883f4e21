"""A goal's constraint as kernels read it, and the one penalty that every learner prices. Everything is a cost."""

import math
from typing import NamedTuple

import numpy as np

from dp.goals import Goal, Requirement
from dp.numerics.arrays import Floats
from dp.numerics.jit import inlined, kernel
from dp.terms import PenaltyTerm

# Simulators add costs in floats, so a total this close to a level, relative to its size, is on it.
ROUNDING = 1e-12
_CANCELLATION = 1e-14


class RiskBound(NamedTuple):
    """`offset + E[penalty] / tail <= bound`, as in `dp.terms`. Without a constraint it is not `active`.

    With a `free_level`, the level and the offset are `nu`. Otherwise they are `level` and 0.
    `side` turns the bound, or a risk, into the user's units. If it `is_mean`, the penalty is the total itself.
    """

    active: bool = False
    free_level: bool = False
    slope: int = 1
    tail: float = 1.0
    level: float = 0.0
    bound: float = 0.0
    side: int = 1
    is_mean: bool = False

    @classmethod
    def of(cls, goal: Goal, sign: int, step_bounds: tuple[float, float] | None = None) -> "RiskBound":
        """`step_bounds` are the least and the greatest constraint cost of one step, where they are known."""
        if not isinstance(goal, Requirement):
            return cls()
        term, bound = goal.constraint("", sign)
        if not isinstance(term, PenaltyTerm):
            return cls(True, bound=float(bound), side=term.side, is_mean=True)
        # Costs of both signs cancel, and leave rounding of their own size: 0.7 + 0.1 - 0.8 must reach 0.
        cancelling = max(0.0, min(-step_bounds[0], step_bounds[1])) if step_bounds else 0.0
        level = 0.0 if term.has_free_level else float(term.fixed_level) - _CANCELLATION * cancelling
        return cls(True, term.has_free_level, term.slope, float(term.tail), level, float(bound), term.side)

    @property
    def is_probability(self) -> bool:
        """Whether the penalty is an indicator."""
        return self.slope == 0

    @property
    def has_budget(self) -> bool:
        """Whether a policy gains from knowing what it has spent."""
        return self.active and not self.is_mean

    def excess_scale(self, constraint_scale: float) -> float:
        """Roughly how far the penalty varies between episodes, from how far the constraint total does."""
        return math.sqrt(max(self.bound, 1e-3)) if self.is_probability else constraint_scale * math.sqrt(self.tail)

    def tightened(self, room: float) -> "RiskBound":
        return self._replace(bound=max(self.bound - room, 0.0) if self.is_probability else self.bound - room)


@inlined
def reaches(total: float, level: float) -> bool:
    """`total >= level`, where 0.7 + 0.1 reaches 0.8."""
    return total >= level - ROUNDING * abs(level)


@inlined
def level_at(risk: RiskBound, nu: float) -> float:
    return nu if risk.free_level else risk.level


@inlined
def penalty(risk: RiskBound, total: float, level: float) -> float:
    """`(J - nu)+` for CVaR, `1{J >= t}` for chance, and `J` for a mean."""
    if risk.is_mean:
        return total - level
    return risk.slope * max(total - level, 0.0) if risk.slope else 1.0 * reaches(total, level)


@kernel
def penalties(risk: RiskBound, totals: Floats, level: float) -> Floats:
    return np.array([penalty(risk, total, level) for total in totals])


@inlined
def nu_gradient(risk: RiskBound, total: float, nu: float, lam: float) -> float:
    """One episode's estimate of (8), for a free level: `lam (1 - 1{J >= nu} / (1 - alpha))`."""
    return lam * (1 - risk.slope * reaches(total, nu) / risk.tail)


@inlined
def lam_gradient(risk: RiskBound, nu: float, excess: float) -> float:
    """One episode's estimate of (9), where `excess` is its `penalty / tail`."""
    return nu - risk.bound + excess if risk.free_level else excess - risk.bound
