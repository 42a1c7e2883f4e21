"""One number for how far a policy is from a constrained optimum, on a scale that all models share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from dp.errors import InputError
from dp.goals import BestCVaR, Chance, CVaR, Goal, Goals, Mean, Neutral
from dp.limits import MAX_SIZE
from dp.model import Model
from dp.numerics.exact import Number
from dp.programme import Programme, plain_goal
from dp.solution import Solution
from dp.solve import TOLERANCE, solve
from refcvar.grading.figure import Figure, Method, weakest
from refcvar.grading.measuring import Effort, Measurement, measure, measure_optimum
from refcvar.grading.wording import why_unsolved
from refcvar.policies.forms import PolicyLike, as_policy

# A span this small, relative to its ends, is rounding.
_NO_SPAN = 1e-11


class NoScoreError(InputError):
    """The goal has no optimum, or no trade-off to measure by."""


class Score(float):
    """What `score` returns: a float that knows how good the figures behind it are.

    Attributes:
        method: The weakest of them: "exact", "bounded" or "estimated". A bounded score uses the worse end of a risk's
            bracket and the mean of the solver's policy, and is not itself a guaranteed bound.

    Examples:
        >>> import refcvar
        >>> found = refcvar.score(refcvar.load("two-arm"), None, {"start": "safe"})
        >>> found, found.method
        (0.5, 'exact')
    """

    method: Method

    def __new__(cls, value: float, method: Method = "exact") -> "Score":
        made = super().__new__(cls, value)
        made.method = method
        return made

    def __repr__(self) -> str:
        return float.__repr__(self) + ("" if self.method == "exact" else f" (from {self.method} figures)")


@dataclass(frozen=True, eq=False, repr=False)
class Yardstick:
    """What the scores of one goal are measured by. Make one with `Yardstick.of`.

    The safest policy has the best risk, and then the best mean. The risk-neutral one is that which `solve` returns.

    Attributes:
        optimum: The best mean within the bound.
        mean_span: How much worse the safest policy's mean is than the risk-neutral one's.
        risk_span: How much better its risk is.
        method: The weakest method behind these.

    Examples:
        >>> import refcvar
        >>> refcvar.Yardstick.of(refcvar.load("two-arm"))
        <Yardstick (exact) for CVaR(confidence=0.8, bound=4): optimum 1.5, mean span 1, risk span 3>
    """

    model: Model
    goal: CVaR | Chance | Mean
    optimum: float
    mean_span: float
    risk_span: float
    method: Method
    effort: Effort

    def __repr__(self) -> str:
        spans = f"mean span {self.mean_span:.7g}, risk span {self.risk_span:.7g}"
        return f"<Yardstick ({self.method}) for {self.goal!r}: optimum {self.optimum:.7g}, {spans}>"

    @classmethod
    def of(
        cls, model: Model, goal: Goals | None = None, *,
        tolerance: Number = TOLERANCE, max_size: Number = MAX_SIZE, solver: Callable[[Goal], Solution] | None = None,
    ) -> "Yardstick":  # fmt: skip
        """Solve for the optimum, the safest policy and the risk-neutral one.

        Args:
            model: The model.
            goal: As in `score`.
            tolerance: As in `solve`.
            max_size: As in `solve`.
            solver: A function from a goal to its solution, in place of `solve`, such as one with a cache.

        Returns:
            The yardstick.

        Raises:
            InputError: As in `score`.

        Examples:
            >>> import refcvar
            >>> refcvar.Yardstick.of(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=3)).optimum
            1.75
        """
        programme, (model, goal) = Programme.of(model, goal), plain_goal(model, goal)
        if goal is None:
            raise InputError(f"a score takes the best mean under one CVaR, chance or mean bound, not: {programme}")
        if not isinstance(goal, CVaR | Chance | Mean):
            raise NoScoreError("a score needs a bound; give a CVaR bound or a chance bound")
        solver = solver or functools.partial(solve, model, tolerance=tolerance, max_size=max_size)
        best = solver(goal)
        if best.best_risk is not None:
            raise NoScoreError(f"{model.name} has no optimum to score by, as {why_unsolved(best)}; loosen the bound")
        effort = Effort.beside([best], tolerance, max_size)
        safest, neutral = (measure_optimum(solver(one), [goal], effort) for one in (_safest(model, goal), Neutral()))
        mean_span = _span(neutral.mean, safest.mean, model.objective_sign)
        risk_span = _span(safest.risk(goal), neutral.risk(goal), goal.term("", model.constraint_sign).side)
        if not (mean_span and risk_span):
            raise NoScoreError(
                f"{model.name} has no trade-off for the {goal.describe(model.constraint_sign)}: the safest policy "
                "also has the best mean; grade the policy by its gap, or choose another goal"
            )
        method = weakest(("exact" if best.exact else "bounded", safest.method, neutral.method))
        return cls(model, goal, best.mean, mean_span, risk_span, method, effort)

    def score(self, policy: PolicyLike) -> Score:
        """Score a policy without solving again.

        Args:
            policy: A policy in any form that `grade` takes, except an `Agent`.

        Returns:
            Its score.

        Raises:
            InputError: The policy does not fit the model.

        Examples:
            >>> import refcvar
            >>> refcvar.Yardstick.of(refcvar.load("two-arm")).score({"start": "safe"})
            0.5
        """
        policy = as_policy(self.model, policy)
        return self.score_measured(measure(self.model, policy, [self.goal], self.effort))

    def score_measured(self, measured: Measurement) -> Score:
        mean, risk = measured.mean, measured.risk(self.goal)
        shortfall = self.model.objective_sign * (mean.value - self.optimum) / self.mean_span
        breach = self.goal.constraint("", self.model.constraint_sign).excess(risk.value) / self.risk_span
        return Score(max(shortfall, breach) + 0.0, weakest((self.method, mean.method, risk.method)))


def score(
    model: Model, goal: Goals | None, policy: PolicyLike, *, tolerance: Number = TOLERANCE, max_size: Number = MAX_SIZE
) -> Score:
    """One number for how far a policy is from the constrained optimum, on a scale that all models share.

    For costs it is `max((mean - optimum) / mean span, (risk - bound) / risk span)`, and for rewards the mirror image.
    The spans are the differences between the safest policy and the risk-neutral one. So the optimum scores 0, and 0.01
    means that neither the mean nor the risk is off by more than 1% of its span.

    Args:
        model: The model.
        goal: The best mean under one `CVaR`, `Chance` or `Mean` bound, or None for the model's own.
        policy: A policy in any form that `grade` takes, except an `Agent`.
        tolerance: As in `solve`.
        max_size: As in `solve`.

    Returns:
        The score. To score many policies with one set of solves, keep a `Yardstick`.

    Raises:
        InputError: The goal is of another kind, its bound cannot be met, or a span is 0.

    Examples:
        >>> import refcvar
        >>> round(refcvar.score(refcvar.load("two-arm"), None, {"start": "risky"}), 4)  # (5 - 4) / (5 - 2)
        0.3333
    """
    return Yardstick.of(model, goal, tolerance=tolerance, max_size=max_size).score(policy)


def _safest(model: Model, goal: CVaR | Chance | Mean) -> Goal:
    """Where a chance of 0 is out of reach, the solver answers with the safest policy."""
    if isinstance(goal, Mean):
        return Neutral(of=model.constraint_name, more_is_better=model.constraint_sign < 0)
    return BestCVaR(confidence=goal.confidence) if isinstance(goal, CVaR) else Chance(threshold=goal.threshold, bound=0)


def _span(better: Figure, worse: Figure, side: int) -> float:
    span = side * (worse.value - better.value)
    return span if span > _NO_SPAN * max(abs(better.value), abs(worse.value)) else 0.0
