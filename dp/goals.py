"""What to optimise and what to require, in the user's own units. A bound means "no worse than".

A goal is one objective and any number of constraints: one of these objects, or a list of them. With no objective, it is
the best mean of the model's own.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

from dp.errors import InputError
from dp.law import Law, tail_mass
from dp.numerics.exact import Number, as_text, exact
from dp.terms import ChanceTerm, Constraint, CVaRTerm, MeanTerm, QuantileTerm, Term


def _show(number: Number) -> str:
    return as_text(exact(number))


def _order(field: dataclasses.Field[Any]) -> tuple[bool, bool]:
    return field.default is not dataclasses.MISSING, field.name == "bound"


@dataclass(frozen=True, kw_only=True, repr=False)
class Goal:
    """`of` names a total. `more_is_better` says which way is good, if that is not the total's own way."""

    of: str | None = None
    more_is_better: bool | None = None

    # Which of the model's totals it is about when `of` names none.
    about_the_objective: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not (self.of is None or isinstance(self.of, str)):
            raise InputError(f"of is {self.of!r}; give the name of a total, such as 'cost'")
        for name, value in self.given().items():
            if name in ("more_is_better", "success") and value not in (True, False):
                raise InputError(f"{name} is {value!r}; give True or False")
            if name == "confidence":
                tail_mass(value)
            if name in ("bound", "threshold", "weight"):
                exact(value, f"the {name} of {type(self).__name__}")

    def given(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        fields = sorted(dataclasses.fields(self), key=_order)
        return {f.name: value for f in fields if (value := getattr(self, f.name)) is not f.default}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.given().items())})"


@dataclass(frozen=True, kw_only=True, repr=False)
class SimpleGoal(Goal, ABC):
    """A goal with one term."""

    @abstractmethod
    def term(self, total: str, sign: int) -> Term:
        """On this total, of which more is worse if `sign` is 1."""

    def risk(self, law: Law) -> float:
        return self.term("", law.sign).of_law(law)


@dataclass(frozen=True, kw_only=True, repr=False)
class Requirement(SimpleGoal):
    bound: Number

    def constraint(self, total: str, sign: int) -> Constraint:
        term = self.term(total, sign)
        return Constraint(term, term.as_cost(exact(self.bound)))

    @abstractmethod
    def as_objective(self) -> SimpleGoal:
        """The goal of making this term as good as it can be."""

    def _without_bound(self) -> dict[str, Any]:
        return {name: value for name, value in self.given().items() if name != "bound"}

    def allows(self, law: Law) -> bool:
        return self.constraint("", law.sign).allows(law)


@dataclass(frozen=True, kw_only=True, repr=False)
class Neutral(SimpleGoal):
    """The objective of the best mean, whatever the risk. A goal with no objective has this one.

    Args:
        of: The name of one of `model.totals`. By default, the model's objective.
        more_is_better: True reads the total as a reward, and False as a cost. By default, as the model does.

    Examples:
        >>> import refcvar
        >>> refcvar.solve(refcvar.load("two-arm"), refcvar.Neutral()).mean
        1.0
    """

    about_the_objective = True

    def term(self, total: str, sign: int) -> Term:
        return MeanTerm(total, sign)

    def describe(self, sign: int = 1) -> str:
        return "best mean, no risk constraint"


@dataclass(frozen=True, kw_only=True, repr=False)
class Mean(Requirement):
    """The constraint that a total's mean is no worse than `bound`, as in the standard constrained MDP.

    Args:
        bound: The most for a cost, and the least for a reward.
        of: The name of one of `model.totals`. By default, the model's constraint total.
        more_is_better: True reads the total as a reward, and False as a cost. By default, as the model does.

    Raises:
        InputError: The bound is not a finite number.

    Examples:
        >>> import refcvar
        >>> model = refcvar.from_outcomes([("a", "fast", "b", 1, 2, 6), ("a", "slow", "b", 1, 4, 2)])
        >>> refcvar.solve(model, refcvar.Mean(bound=5)).mean
        2.5
    """

    def term(self, total: str, sign: int) -> Term:
        return MeanTerm(total, sign)

    def as_objective(self) -> SimpleGoal:
        return Neutral(**self._without_bound())

    def describe(self, sign: int = 1) -> str:
        return f"best mean with a mean total {'<=' if sign > 0 else '>='} {_show(self.bound)}"


@dataclass(frozen=True, kw_only=True, repr=False)
class CVaR(Requirement):
    """The constraint that the mean of the worst `1 - confidence` of totals is no worse than `bound`.

    Args:
        confidence: From 0 up to 1. At 0.95, the tail is the worst 5%.
        bound: The most for a cost, and the least for a reward.
        of: The name of one of `model.totals`. By default, the model's constraint total.
        more_is_better: True reads the total as a reward, and False as a cost. By default, as the model does.

    Raises:
        InputError: The confidence is out of range, or the bound is not a finite number.

    Examples:
        >>> import refcvar
        >>> refcvar.solve(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=4)).mean
        1.5
    """

    confidence: Number

    def term(self, total: str, sign: int) -> CVaRTerm:
        return CVaRTerm(total, sign, exact(self.confidence))

    def as_objective(self) -> SimpleGoal:
        return BestCVaR(**self._without_bound())

    def describe(self, sign: int = 1) -> str:
        relation = "<=" if sign > 0 else ">="
        return f"best mean with CVaR {relation} {_show(self.bound)} at confidence {_show(self.confidence)}"


@dataclass(frozen=True, kw_only=True, repr=False)
class Chance(Requirement):
    """The constraint `P(total >= threshold) <= bound` on a cost, or its mirror image on a reward.

    Args:
        threshold: A total that is as bad as this, or worse, counts. It is compared exactly.
        bound: A probability.
        success: If True, a total as good as `threshold`, or better, must have probability `bound` at least.
        of: The name of one of `model.totals`. By default, the model's constraint total.
        more_is_better: True reads the total as a reward, and False as a cost. By default, as the model does.

    Raises:
        InputError: The bound is not a probability, or the threshold is not a finite number.

    Examples:
        >>> import refcvar
        >>> refcvar.solve(refcvar.load("two-arm"), refcvar.Chance(threshold=10, bound=0.05)).mean
        1.5
    """

    threshold: Number
    success: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= exact(self.bound) <= 1:
            raise InputError(f"the chance bound is {self.bound}; give a probability from 0 to 1, such as 0.05")

    def term(self, total: str, sign: int) -> ChanceTerm:
        return ChanceTerm(total, sign, sign * exact(self.threshold), self.success)

    def as_objective(self) -> SimpleGoal:
        return BestChance(**self._without_bound())

    def describe(self, sign: int = 1) -> str:
        relation = ">=" if sign > 0 else "<="
        return f"best mean with P(total {relation} {_show(self.threshold)}) <= {_show(self.bound)}"


@dataclass(frozen=True, kw_only=True, repr=False)
class BestCVaR(SimpleGoal):
    """The objective of the best CVaR that any policy has. The mean breaks ties.

    Args:
        confidence: From 0 up to 1. At 0.95, the tail is the worst 5%.
        of: The name of one of `model.totals`. By default, the model's constraint total.
        more_is_better: True reads the total as a reward, and False as a cost. By default, as the model does.

    Raises:
        InputError: The confidence is out of range.

    Examples:
        >>> import refcvar
        >>> refcvar.solve(refcvar.load("two-arm"), refcvar.BestCVaR(confidence=0.8)).value
        2.0
    """

    confidence: Number

    def term(self, total: str, sign: int) -> CVaRTerm:
        return CVaRTerm(total, sign, exact(self.confidence))

    def describe(self, sign: int = 1) -> str:
        return f"best CVaR at confidence {_show(self.confidence)}, then best mean"


@dataclass(frozen=True, kw_only=True, repr=False)
class BestChance(SimpleGoal):
    """The objective of the least chance of a total as bad as `threshold`, or worse. The mean breaks ties.

    Args:
        threshold: It is compared exactly.
        success: If True, seek the greatest chance of a total as good as `threshold`, or better.
        of: The name of one of `model.totals`. By default, the model's constraint total.
        more_is_better: True reads the total as a reward, and False as a cost. By default, as the model does.

    Raises:
        InputError: The threshold is not a finite number.

    Examples:
        >>> import refcvar
        >>> refcvar.solve(refcvar.load("two-arm"), refcvar.BestChance(threshold=2)).value
        0.1
    """

    threshold: Number
    success: bool = False

    def term(self, total: str, sign: int) -> ChanceTerm:
        return ChanceTerm(total, sign, sign * exact(self.threshold), self.success)


@dataclass(frozen=True, kw_only=True, repr=False)
class BestVaR(SimpleGoal):
    """The objective of the best value at risk that any policy has. The mean breaks ties.

    Args:
        confidence: Above 0 and below 1. For a cost, the VaR is the least `z` with `P(total <= z) >= confidence`.
        of: The name of one of `model.totals`. By default, the model's constraint total.
        more_is_better: True reads the total as a reward, and False as a cost. By default, as the model does.

    Raises:
        InputError: The confidence is out of range.

    Examples:
        >>> import refcvar
        >>> refcvar.solve(refcvar.load("two-arm"), refcvar.BestVaR(confidence=0.8)).value
        0.0
    """

    confidence: Number

    def __post_init__(self) -> None:
        super().__post_init__()
        if exact(self.confidence) == 0:
            raise InputError("a quantile needs a confidence above 0, such as 0.95")

    def term(self, total: str, sign: int) -> Term:
        return QuantileTerm(total, sign, exact(self.confidence))


@dataclass(frozen=True, kw_only=True, repr=False)
class CompoundGoal(Goal, ABC):
    """A weighted sum of objectives, in the direction of the first. One that is good the other way is subtracted."""

    @abstractmethod
    def summands(self) -> Sequence[tuple[Number, SimpleGoal]]: ...


@dataclass(frozen=True, kw_only=True, repr=False)
class MeanCVaR(CompoundGoal):
    """The objective of the best `(1 - weight) * mean + weight * CVaR`.

    Args:
        weight: The CVaR's share, from 0 to 1.
        confidence: From 0 up to 1. At 0.95, the tail is the worst 5%.
        of: The total of the mean. By default, the model's objective.
        risk_of: The total of the CVaR. By default it is `of`, or else the model's constraint total.
        more_is_better: True reads both totals as rewards, and False as costs. By default, as the model does.

    Raises:
        InputError: The weight or the confidence is out of range.

    Examples:
        >>> import refcvar
        >>> round(refcvar.solve(refcvar.load("two-arm"), refcvar.MeanCVaR(weight=0.2, confidence=0.8)).value, 9)
        1.8
    """

    weight: Number
    confidence: Number
    risk_of: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= exact(self.weight) <= 1:
            raise InputError(f"weight is {self.weight}; give the CVaR's share, from 0 to 1")

    def summands(self) -> Sequence[tuple[Number, SimpleGoal]]:
        weight, way = exact(self.weight), self.more_is_better
        risk = BestCVaR(confidence=self.confidence, of=self.risk_of or self.of, more_is_better=way)
        return (1 - weight, Neutral(of=self.of, more_is_better=way)), (weight, risk)


@dataclass(frozen=True, kw_only=True, repr=False)
class WeightedSum(CompoundGoal):
    """The objective of the best weighted sum of means, CVaRs and probabilities.

    The sum has the direction of its first part, and a part that is good the other way is subtracted.

    Args:
        parts: Pairs of a weight and a `Neutral`, a `BestCVaR` or a `BestChance`.
        of: The total of each part that names none.
        more_is_better: The direction of each part that gives none.

    Raises:
        InputError: A part is of another kind, or a CVaR or a chance has a negative weight.

    Examples:
        >>> import refcvar
        >>> goal = refcvar.WeightedSum(parts=[(1, refcvar.Neutral()), (5, refcvar.BestChance(threshold=10))])
        >>> refcvar.solve(refcvar.load("two-arm"), goal).value
        1.5
    """

    parts: Sequence[tuple[Number, SimpleGoal]]

    def __post_init__(self) -> None:
        super().__post_init__()
        pairs = isinstance(self.parts, list | tuple) and all(isinstance(one, list | tuple) for one in self.parts)
        if not (pairs and self.parts and all(len(one) == 2 for one in self.parts)):
            raise InputError("give the parts of a WeightedSum as a list of (weight, objective)")
        object.__setattr__(self, "parts", tuple(map(tuple, self.parts)))
        for weight, part in self.parts:
            if not isinstance(part, Neutral | BestCVaR | BestChance):
                raise InputError(f"a sum cannot hold {part!r}; give means, CVaRs and probabilities")
            if exact(weight, "a weight") < 0 and not isinstance(part, Neutral):
                raise InputError(f"the weight {weight} would reward risk; only a mean may have a negative one")

    def summands(self) -> Sequence[tuple[Fraction, SimpleGoal]]:
        shared = {name: value for name, value in self.given().items() if name != "parts"}
        return [(exact(weight), dataclasses.replace(part, **shared | part.given())) for weight, part in self.parts]


Goals = Goal | Sequence[Goal]
RiskGoal = CVaR | Chance | BestCVaR
# The paper's problems, and the best CVaR: what comparisons take.
PaperGoal = Neutral | RiskGoal
# The best mean under one bound at most: what a learner with one multiplier can pursue.
OneBound = Neutral | CVaR | Chance | Mean
