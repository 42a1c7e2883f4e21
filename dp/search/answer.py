"""A method's result in costs, before it is turned into the user's units."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from dp.law import TIE
from dp.methods.base import Method
from dp.numerics.arrays import Bracket
from dp.policy import Policy
from dp.programme import Programme
from dp.search.cutting import Mixture
from dp.terms import Term

Unmet = Literal["infeasible", "undecided"]


class Answer(NamedTuple):
    """`optimum` encloses the least objective. `figures` are the policy's, and for a free level it may do better.

    Unless the answer is `exact`, it may do better in any term but a mean.
    """

    route: str
    policy: Policy
    optimum: Bracket
    figures: dict[Term, float]
    levels: dict[Term, Fraction]
    multipliers: tuple[float, ...] | None = None
    exact: bool = True
    stopped_short: bool = False

    @classmethod
    def of(cls, method: Method, mixture: Mixture, optimum: tuple[Any, Any] | None = None) -> "Answer":
        policy = method.policy(mixture.candidate, mixture.policies)
        priced = zip(mixture.prices[1:], method.programme.constraints, strict=False)
        multipliers = tuple(float(min(price * constraint.term.tail, 10**300)) for price, constraint in priced)
        low, high = optimum or (mixture.value, mixture.value)
        answer = cls.at(method, mixture.candidate, policy, (float(low), float(high)), mixture.figures)
        return answer._replace(multipliers=multipliers)

    @classmethod
    def at(cls, method: Method, candidate: int, policy: Policy, optimum: Bracket, figures: Sequence[Any]) -> "Answer":
        """`figures` are the expectations of the method's terms."""
        level = method.level(candidate)
        values = {
            term: float(term.value(level[term], Fraction(figure))) if term in level else float(figure)
            for term, figure in zip(method.terms, figures, strict=True)
        }
        return cls(method.name, policy, optimum, values, level)

    def guaranteeing(self, programme: Programme) -> "Answer":
        """No longer exact. Its policy was found within the `careful` allowances, and rounding is allowed for."""
        figures = dict(self.figures)
        for term, bound in programme.constraints:
            if term in self.levels:
                doubt = TIE * (figures[term] - float(term.offset(self.levels[term])))
                figures[term] = min(figures[term] + doubt, float(bound))
        return self._replace(figures=figures, exact=False)
