"""What to optimise, in the user's own units. A bound means "no worse than"."""

from dataclasses import dataclass

from dp.numerics.arrays import smallest
from dp.errors import InputError
from dp.numerics.exact import Number, as_text, exact
from dp.law import Law, tail_mass

# A policy that sits on its bound is evaluated in floats, and may come out past it by this relative amount.
FEASIBILITY_TOLERANCE = 1e-11


def _show(number: Number) -> str:
    return as_text(exact(number))


@dataclass(frozen=True)
class Neutral:
    """The best mean, whatever the risk."""

    def describe(self, sign: int = 1) -> str:
        return "best mean, no risk constraint"


@dataclass(frozen=True, kw_only=True)
class CVaR:
    """The best mean such that the mean of the worst `1 - confidence` of totals is no worse than `bound`."""

    confidence: Number
    bound: Number

    def __post_init__(self) -> None:
        tail_mass(self.confidence)
        exact(self.bound, "the CVaR bound")

    def risk(self, law: Law) -> float:
        return law.cvar(self.confidence)

    def allows(self, law: Law) -> bool:
        risk, (values, shares) = law.cvar(self.confidence), law.tail(self.confidence)
        distance = min(abs(risk - law.var(self.confidence)), max(float(shares @ abs(values)), smallest(law.values)))
        rounding = FEASIBILITY_TOLERANCE * distance + 1e-15 * abs(risk)
        return law.sign * (risk - float(exact(self.bound))) <= rounding

    def describe(self, sign: int = 1) -> str:
        relation = "<=" if sign > 0 else ">="
        return f"best mean with CVaR {relation} {_show(self.bound)} at confidence {_show(self.confidence)}"


@dataclass(frozen=True, kw_only=True)
class Chance:
    """The best mean such that a total as bad as `threshold`, or worse, has probability `bound` at most."""

    threshold: Number
    bound: Number

    def __post_init__(self) -> None:
        exact(self.threshold, "threshold")
        if not 0 <= exact(self.bound, "the chance bound") <= 1:
            raise InputError(f"the chance bound is {self.bound}; give a probability from 0 to 1, such as 0.05")

    def risk(self, law: Law) -> float:
        return law.tail_probability(self.threshold)

    def allows(self, law: Law) -> bool:
        return self.risk(law) <= float(exact(self.bound)) * (1 + FEASIBILITY_TOLERANCE)

    def describe(self, sign: int = 1) -> str:
        relation = ">=" if sign > 0 else "<="
        return f"best mean with P(total {relation} {_show(self.threshold)}) <= {_show(self.bound)}"


@dataclass(frozen=True, kw_only=True)
class BestCVaR:
    """The best CVaR that any policy has. The mean breaks ties."""

    confidence: Number

    def __post_init__(self) -> None:
        tail_mass(self.confidence)

    def risk(self, law: Law) -> float:
        return law.cvar(self.confidence)

    def describe(self, sign: int = 1) -> str:
        return f"best CVaR at confidence {_show(self.confidence)}, then best mean"


RiskGoal = CVaR | Chance | BestCVaR
Goal = Neutral | RiskGoal
