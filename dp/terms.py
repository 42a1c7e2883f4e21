"""The figures that goals are made of, turned into costs so that less is always better.

With its `level` fixed, a term is `offset(level) + E[X] / tail`, which is linear in the occupation measure. `X` is the
total itself for a mean, and otherwise a `penalty` on the total. A term with a free level is the least of these.
Solvers, gradients, grades and learners know a risk measure only through this interface.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from fractions import Fraction
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from dp.law import Law
from dp.numerics.arrays import Bracket, Floats, smallest
from dp.numerics.exact import Multiples, as_text

Real = TypeVar("Real", float, Fraction)
# A policy that sits on its bound is evaluated in floats, and may come out past it by this relative amount.
FEASIBILITY_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Term(ABC):
    """A figure of the model's total named `total`. Its `sign` is 1 if more of that total is worse, else -1."""

    total: str
    sign: int

    name: ClassVar[str]
    has_free_level: ClassVar[bool] = False
    has_unit: ClassVar[bool] = True  # Whether it is measured as its total is.

    @property
    def tail(self) -> Fraction:
        return Fraction(1)

    @property
    def side(self) -> int:
        """1 if a greater figure, in the user's units, is worse."""
        return self.sign

    def shown(self, cost: Real) -> Real:
        """The figure in the user's units."""
        return cost if self.side > 0 else 0 - cost

    def shown_bracket(self, costs: Bracket) -> Bracket:
        low, high = sorted(map(self.shown, costs))
        return low, high

    def as_cost(self, shown: Real) -> Real:
        return self.shown(shown)  # A reflection undoes itself.

    def offset(self, level: Fraction) -> Fraction:
        return level if self.has_free_level else Fraction(0)

    def value(self, level: Fraction, expectation: Fraction) -> Fraction:
        return self.offset(level) + expectation / self.tail

    def allowance(self, level: Fraction, bound: Fraction) -> Fraction:
        """The greatest expectation whose value is within `bound`."""
        return (bound - self.offset(level)) * self.tail

    @abstractmethod
    def of_law(self, law: Law) -> float:
        """The figure, in the user's units, of a total with this law."""

    def rounding(self, law: Law) -> float:
        """By how much floats may misjudge `of_law`."""
        return FEASIBILITY_TOLERANCE * abs(self.as_cost(self.of_law(law)))

    @abstractmethod
    def __str__(self) -> str:
        """As it is written in a goal."""

    def _facing(self, law: Law) -> Law:
        return law if law.sign == self.sign else Law(law.atoms, law.probabilities, self.sign)

    @property
    def _written_total(self) -> str:
        return self.total if self.total.isidentifier() else repr(self.total)


@dataclass(frozen=True)
class MeanTerm(Term):
    name = "mean"

    def of_law(self, law: Law) -> float:
        return law.mean

    def rounding(self, law: Law) -> float:
        return FEASIBILITY_TOLERANCE * float(law.probabilities @ np.abs(law.values))

    def __str__(self) -> str:
        return f"mean({self._written_total})"


@dataclass(frozen=True)
class TailTerm(Term):
    """A term that depends on the law of its total, so that a policy must know what it has spent."""


@dataclass(frozen=True)
class PenaltyTerm(TailTerm):
    """The penalty is 0 well below the level, and grows by `slope` for each unit above it."""

    slope: ClassVar[int]

    @property
    def fixed_level(self) -> Fraction:
        """As a cost. A term with a free level has none."""
        raise NotImplementedError

    @abstractmethod
    def penalty(self, past: Multiples) -> Multiples:
        """For totals that are `past` the level by these amounts, as costs."""

    @abstractmethod
    def float_penalty(self, past: Floats) -> Floats:
        """The same for totals that are known only as floats."""

    def slopes(self, past: Floats) -> Floats:
        """The left and the right derivative of `offset + penalty / tail` in the level, as two rows."""
        return self.has_free_level - self.slope * np.array([past >= 0, past > 0], float) / float(self.tail)


@dataclass(frozen=True)
class CVaRTerm(PenaltyTerm):
    """The least over `nu` of `nu + E[(J - nu)+] / (1 - confidence)`, by Rockafellar and Uryasev."""

    confidence: Fraction = field(hash=False)  # Fractions are slow to hash.

    name, has_free_level, slope = "CVaR", True, 1

    @property
    def tail(self) -> Fraction:
        return 1 - self.confidence

    def penalty(self, past: Multiples) -> Multiples:
        return Multiples(np.maximum(past.numerators, 0), past.denominator)

    def float_penalty(self, past: Floats) -> Floats:
        return np.maximum(past, 0)

    def of_law(self, law: Law) -> float:
        return self._facing(law).cvar(self.confidence)

    def rounding(self, law: Law) -> float:
        law = self._facing(law)
        risk, (values, shares) = law.cvar(self.confidence), law.tail(self.confidence)
        size = max(float(shares @ abs(values)), smallest(law.values))
        return FEASIBILITY_TOLERANCE * min(abs(risk - law.value_at_risk(self.confidence)), size) + 1e-15 * abs(risk)

    def __str__(self) -> str:
        return f"cvar({self._written_total}, {as_text(self.confidence)})"


@dataclass(frozen=True)
class ChanceTerm(PenaltyTerm):
    """The chance of a total as bad as `threshold`, which is a cost, or worse.

    With `success`, the threshold itself is good, and the user is shown the chance of a good total.
    """

    threshold: Fraction = field(hash=False)
    success: bool = False

    name, slope, has_unit = "P(tail)", 0, False

    @property
    def side(self) -> int:
        return -1 if self.success else 1

    @property
    def fixed_level(self) -> Fraction:
        return self.threshold

    def shown(self, cost: Real) -> Real:
        return 1 - cost if self.success else cost

    def penalty(self, past: Multiples) -> Multiples:
        return Multiples((past.numerators > 0 if self.success else past.numerators >= 0).astype(np.int64), 1)

    def float_penalty(self, past: Floats) -> Floats:
        return np.asarray(past > 0 if self.success else past >= 0, float)

    def of_law(self, law: Law) -> float:
        bad = self.penalty(law.atoms.times(self.sign).minus(self.threshold)).numerators
        return min(1.0, float(law.probabilities[bad != self.success].sum()))

    def rounding(self, law: Law) -> float:
        return super().rounding(law) + 1e-15 * self.success

    def __str__(self) -> str:
        relation = ">=" if (self.sign > 0) != self.success else "<="
        return f"prob({self._written_total} {relation} {as_text(self.sign * self.threshold)})"


@dataclass(frozen=True)
class QuantileTerm(TailTerm):
    """The value at risk. It is not linear at any level, but it is at most a level exactly when a chance is small."""

    confidence: Fraction

    name = "VaR"

    def at_most(self, level: Fraction) -> "Constraint":
        return Constraint(ChanceTerm(self.total, self.sign, level, success=True), 1 - self.confidence)

    def of_law(self, law: Law) -> float:
        return self._facing(law).value_at_risk(self.confidence)

    def __str__(self) -> str:
        return f"quantile({self._written_total}, {as_text(self.confidence)})"


class Constraint(NamedTuple):
    """`term <= bound`, in costs."""

    term: Term
    bound: Fraction

    def excess(self, figure: float) -> float:
        """By how much a figure in the user's units is past the bound."""
        return self.term.side * (figure - float(self.term.shown(self.bound)))

    def allows(self, law: Law) -> bool:
        return self.excess(self.term.of_law(law)) <= self.term.rounding(law)

    def __str__(self) -> str:
        return f"{self.term} {'<=' if self.term.side > 0 else '>='} {as_text(self.term.shown(self.bound))}"
